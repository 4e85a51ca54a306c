"""Results made by hand, for tests that need no analyser."""

import cv2
import numpy as np

from pipeline.results import ANGLE_RADIUS, Arcade, Lesions, Model, Openness, Result, Retinopathy, Vessels
from pipeline.terms import Attention, Eye, Kind, Region, Status, View


def lesions(size, spots, **measures):
    """Round regions, each (x, y, radius) in shares of the width."""
    mask = np.zeros(size[::-1], np.uint8)
    for x, y, radius in spots:
        cv2.circle(mask, (round(x * size[0]), round(y * size[1])), round(radius * size[0]), 1, -1)
    contours, _ = cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    area = int(mask.sum())
    return Lesions(tuple(each[:, 0] for each in contours), len(spots), area, area / mask.size, **measures)


def measured_result(size=(1411, 1411), angle_deg=128.4, **changes):
    """A left eye whose veins are an exact parabola with this angle, with three classes of lesion."""
    disc, fovea = np.array([0.16, 0.46]) * size, np.array([0.5, 0.46]) * size
    distance, half = fovea[0] - disc[0], np.radians(angle_deg / 2)
    crossing = ANGLE_RADIUS * distance * np.array([np.cos(half), np.sin(half)])
    focus = crossing[1] ** 2 / (4 * crossing[0])
    y = np.linspace(0, min(np.sqrt(4 * focus * 1.2 * distance), 0.4 * size[1]), 120)
    branch = np.column_stack([y**2 / (4 * focus), y])
    superior, inferior = disc + branch * [1, -1], disc + branch
    model = Model(np.vstack([superior[::-1], inferior]), {"a": focus})
    models = dict.fromkeys(("spline", "jacobi", "parabola", "dual_parabola"), model)
    openness = [focus / distance] * 3
    regions = {
        Region.MICROANEURYSM: lesions(size, [(0.55, 0.6, 0.003), (0.62, 0.33, 0.003), (0.4, 0.55, 0.002)]),
        Region.HAEMORRHAGE: lesions(size, [(0.7, 0.62, 0.015)]),
        Region.HARD_EXUDATE: lesions(size, [(0.6, 0.42, 0.01), (0.64, 0.5, 0.02)], fovea_distance_d=0.29),
        Region.SOFT_EXUDATE: lesions(size, []),
    }
    fields = {
        "status": Status.MEASURED,
        "kind": Kind.COLOUR,
        "size": size,
        "eye": Eye.LEFT,
        "disc": disc,
        "fovea": fovea,
        "arcade": Arcade(superior, inferior, disc + crossing * [1, -1], disc + crossing, models),
        "openness": Openness(
            angle_deg, angle_deg / 2, angle_deg / 2, 96.5, 118.2, *openness, 1.41, 151.0, 0.031, 0.033, 1.04, 1.06
        ),
        "retinopathy": Retinopathy(True, 0.91, regions, 2, False),
        "attention": Attention.REVIEW,
        "attention_reason": "Signs of moderate retinopathy.",
        "macula_readable": True,
        "quality": 0.9,
        "view": View.MACULA,
        "vessels": Vessels(0.031, 0.047, 0.66, 0.11, 1.42, 1.012, 1.009),
        "signature": b"signature",
    }
    return Result(**fields | changes)
