"""Chooses the frame of a run on which the vessels are best filled."""

from collections.abc import Callable

import cv2
import numpy as np

from pipeline.arrays import Pixels

_MOST_TRIED = 24
_SIDE = 256


def best_frame(count: int, read: Callable[[int], Pixels]) -> tuple[Pixels, int | None]:
    """The frame, and its number from 1 if there was a choice. A long run is sampled evenly."""
    if count == 1:
        return read(0), None
    tried = np.linspace(0, count - 1, min(count, _MOST_TRIED)).round().astype(int).tolist()
    index, pixels = max(((index, read(index)) for index in tried), key=lambda frame: _vessel_contrast(frame[1]))
    return pixels, index + 1


def _vessel_contrast(pixels: Pixels) -> float:
    """Detail at the vessels' width, away from the rim: low before the dye arrives, in a blink, and as it fades."""
    green = cv2.resize(pixels[..., 1], (_SIDE, _SIDE), interpolation=cv2.INTER_AREA).astype(np.float32)
    detail = cv2.GaussianBlur(green, (0, 0), 1) - cv2.GaussianBlur(green, (0, 0), 3)
    middle = slice(_SIDE // 5, -_SIDE // 5)
    return float(np.abs(detail[middle, middle]).mean())
