"""Simulates a change of the arcade."""

import cv2
import numpy as np

from pipeline.arrays import Pixels, Points

_PLATEAU = np.radians([0, 35, 95, 180])  # from the disc-fovea axis; the veins cross their circle in the middle part


def narrow(pixels: Pixels, disc: Points, fovea: Points, degrees: float) -> Pixels:
    """Turns each half of the retina about the disc towards the fovea, so that the arcade angle loses `degrees`.

    The disc, the fovea and the camera's black border stay where they are.
    """
    rows, columns = np.indices(pixels.shape[:2], np.float32)
    axis = complex(*np.subtract(fovea, disc))
    offset = (columns - disc[0]) + 1j * (rows - disc[1])
    bearing = np.angle(offset / axis)
    lit = (pixels.reshape(*rows.shape, -1).max(axis=2) > 20).astype(np.uint8)
    from_rim = cv2.distanceTransform(cv2.medianBlur(lit, 9), cv2.DIST_L2, 3) / abs(axis)
    share = np.interp(np.abs(bearing), _PLATEAU, [0, 1, 1, 0]) * np.minimum(from_rim / 0.2, 1)
    source = offset * np.exp(1j * np.sign(bearing) * share * np.radians(degrees / 2)) + complex(*disc)
    return cv2.remap(pixels, source.real.astype(np.float32), source.imag.astype(np.float32), cv2.INTER_CUBIC)
