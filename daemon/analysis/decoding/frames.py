"""Chooses the frame of a run on which the vessels are best filled."""

from collections.abc import Callable

import cv2
import numpy as np

from pipeline.arrays import Values

_MOST_TRIED = 24
_SIDE = 256


def best_frame(count: int, read: Callable[[int], Values]) -> int:
    """Its index. A long run is sampled evenly. `read` must not scale each frame to its own brightness."""
    tried: list[int] = np.linspace(0, count - 1, min(count, _MOST_TRIED)).round().astype(int).tolist()
    return max(tried, key=lambda index: _vessel_contrast(read(index))) if count > 1 else 0


def _vessel_contrast(samples: Values) -> float:
    """Detail at the vessels' width, away from the rim: low before the dye arrives, in a blink, and as it fades."""
    step = max(1, min(samples.shape[:2]) // (3 * _SIDE))
    small = cv2.resize(samples[::step, ::step].astype(np.float32), (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
    detail = cv2.GaussianBlur(small, (0, 0), 1) - cv2.GaussianBlur(small, (0, 0), 3)
    middle = slice(_SIDE // 5, -_SIDE // 5)
    return float(np.abs(detail[middle, middle]).mean())
