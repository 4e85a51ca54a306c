"""Whether a photo is clear enough to read, judged on its vessels."""

from itertools import pairwise

import cv2
import numpy as np

from pipeline.vessels.frame import VesselMaps

_SCALES = (1, 2, 4, 8)  # px of the frame
_RIM = 15  # px: the field's edge is sharp in any photo
_LEAST_SHARPNESS = 0.55  # reached at a blur of about 0.6% of the field, from where wrong branches become common
_CRISP = 0.85
_LEAST_VESSELS = 0.025  # of the field


def sharpness(maps: VesselMaps) -> float:
    """How much of the vessels' darkness at each scale is still there at the next finer one, whatever the contrast."""
    blurred = [cv2.GaussianBlur(maps.green.astype(np.float32), (0, 0), scale) for scale in _SCALES]
    inner = cv2.erode(maps.inside.view(np.uint8), np.ones((2 * _RIM + 1,) * 2, np.uint8))
    on_vessels = (maps.vessel > 0.3) & inner.view(bool)
    levels = [each[on_vessels] for each in blurred]
    weights = maps.vessel[on_vessels] ** 2 / (levels[-1] + 10)
    darkness = [coarse - fine for fine, coarse in pairwise(levels)]
    kept = [
        (weights * fine * coarse.clip(0)).sum() / ((weights * coarse.clip(0) ** 2).sum() + 1e-6)
        for fine, coarse in pairwise(darkness)
    ]
    return float(np.mean(kept))


def check_clarity(maps: VesselMaps) -> str | None:
    vessels, sharp = np.count_nonzero(maps.vessel > 0.5) / max(1, maps.inside.sum()), sharpness(maps)
    # Few vessels that are all crisp are the eye's doing, not the photo's: membranes cover them, or they have closed.
    if sharp < _LEAST_SHARPNESS or vessels < (_LEAST_VESSELS / 2 if sharp > _CRISP else _LEAST_VESSELS):
        return "The photo is too blurred, dark or hazy: its vessels cannot be read."
    return None
