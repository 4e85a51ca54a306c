"""The one frame in which vessels are read: disc on the left, fovea level to its right, a fixed distance apart.

Every photo looks alike there, whatever its size, side, tilt or lens.
"""

from dataclasses import dataclass

import numpy as np

from pipeline import geometry
from pipeline.arrays import Affine, Map, Mask, Pixels, Points, Values

D = 180.0
SIZE = (384, 480)
DISC = np.array([84.0, 239.5])
FOVEA = DISC + np.array([D, 0])


def to_frame(disc: Points, fovea: Points) -> Affine:
    """A right eye is mirrored, so that superior stays up."""
    x, y = fovea - disc
    turn = np.arctan2(y, abs(x))
    return geometry.similarity(disc, DISC, D / np.hypot(x, y), turn if x < 0 else -turn, mirror=x < 0)


@dataclass(frozen=True, eq=False)
class VesselMaps:
    """Probabilities in the frame, zero outside the camera's field."""

    green: Pixels  # the photo itself
    inside: Mask
    vessel: Map
    vein: Map
    arcade: Map  # that a pixel, if it is a vessel's, lies on one of the two major temporal veins

    @property
    def artery(self) -> Map:
        return np.asarray(self.vessel - self.vein)


def read_vessels(logits: Values, view: Pixels) -> VesselMaps:
    inside = view[..., 0] > 0
    vessel, is_vein, is_arcade = 0.5 + 0.5 * np.tanh(0.5 * logits)  # the logistic function
    vessel *= inside
    return VesselMaps(view[..., 1], inside, vessel, vessel * is_vein, is_arcade)
