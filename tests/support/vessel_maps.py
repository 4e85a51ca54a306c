"""Drawn vessel maps, in the frame, whose answer is known."""

import cv2
import numpy as np

from pipeline.vessels import frame
from pipeline.vessels.frame import VesselMaps

SHAPE = frame.SIZE[::-1]


def parabola(a, half, reach=1.7):
    y = np.linspace(0, np.sqrt(4 * a * reach), 200)
    return frame.DISC + frame.D * np.column_stack([y**2 / (4 * a), half * y])


def true_angle(a):
    return 2 * np.degrees(np.arccos((np.hypot(2 * a, 0.75) - 2 * a) / 0.75))


def drawn(*lines):
    canvas = np.zeros(SHAPE, np.uint8)
    for line, width in lines:
        cv2.polylines(canvas, [np.rint(line * 8).astype(np.int32)], False, 255, width, cv2.LINE_AA, 3)
    return canvas / np.float32(255)


def maps_of(vein, artery=0, inside=None):
    inside = np.ones(SHAPE, bool) if inside is None else inside
    vessel = np.maximum(vein, artery) * inside
    return VesselMaps(np.uint8(200 - 60 * vessel), inside, vessel, vein * inside, vein * inside)


def arcade(a, width=5):
    return drawn((parabola(a, -1), width), (parabola(a, 1), width))
