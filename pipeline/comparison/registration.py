"""The comparison as the daemon still reads it."""

from dataclasses import dataclass

import cv2
import numpy as np

from pipeline.arrays import Affine
from pipeline.comparison import change


@dataclass(frozen=True, eq=False)
class Match:
    reason: str | None
    same_eye: bool
    transform: Affine | None


def compare(baseline: bytes, other: bytes) -> Match:
    pair = change.compare(baseline, other)
    if pair.mapping is None:
        return Match(pair.reason, False, None)
    points = pair.mapping.centre + pair.mapping.radius * np.array([[0.5, 0], [0, 0.5], [-0.5, 0], [0, -0.5]])
    return Match(
        pair.reason, True, cv2.estimateAffinePartial2D(points, pair.mapping.carry(points), method=cv2.LMEDS)[0]
    )
