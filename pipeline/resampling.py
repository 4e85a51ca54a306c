"""Resamples a photo for the networks, in integers. OpenCV's last bit depends on the processor, and one bit of a
network's input moves all the rounding within it."""

import numpy as np

from pipeline import geometry
from pipeline.arrays import Affine, Pixels, Values
from pipeline.compiled import compiled

_MAP_BITS, _WEIGHT_BITS = 24, 8


def resample(pixels: Pixels, affine: Affine, inside: Pixels) -> Pixels:
    """Bilinear, onto the shape of `inside`: zero where that is, and at least 1 elsewhere."""
    pixels, affine = geometry.reduce_for(pixels, affine)
    back = np.rint(geometry.invert(affine) * 2**_MAP_BITS).astype(np.int64)
    return _resample(np.ascontiguousarray(pixels), back, inside)


@compiled
def _resample(pixels: Pixels, back: Values, inside: Pixels) -> Pixels:
    view = np.zeros((*inside.shape, 3), np.uint8)
    rows, columns = pixels.shape[:2]
    given, shift, one = pixels.ravel(), _MAP_BITS - _WEIGHT_BITS, 1 << _WEIGHT_BITS
    for row in range(len(view)):
        start_x, start_y = back[0, 1] * row + back[0, 2], back[1, 1] * row + back[1, 2]
        for column in range(view.shape[1]):
            if not inside[row, column]:
                continue
            x = min(max((start_x + back[0, 0] * column) >> shift, 0), (columns - 1) * one - 1)
            y = min(max((start_y + back[1, 0] * column) >> shift, 0), (rows - 1) * one - 1)
            across, down = x & (one - 1), y & (one - 1)
            upper = 3 * ((y >> _WEIGHT_BITS) * columns + (x >> _WEIGHT_BITS))
            lower = upper + 3 * columns
            for i in range(3):
                above = given[np.uintp(upper + i)] * (one - across) + given[np.uintp(upper + i + 3)] * across
                below = given[np.uintp(lower + i)] * (one - across) + given[np.uintp(lower + i + 3)] * across
                value = (above * (one - down) + below * down + one * one // 2) >> 2 * _WEIGHT_BITS
                view[row, column, i] = max(value, 1)
    return view
