"""A segmenter's input: each channel's contrast with its surroundings, which cancels colour, exposure and shading.

Every sum has a fixed order, so that every processor gives the same bytes.
"""

import numpy as np

from pipeline.arrays import Pixels, Values
from pipeline.compiled import compiled
from pipeline.networks.designs import STEPS, ZERO, Design


def flatten_illumination(view: Pixels, design: Design) -> Pixels:
    """`view` is (rows, columns, 3), and zero outside the field. Its sides are whole cells."""
    view, cell = np.ascontiguousarray(view), design.cell
    sums = _cell_sums(view, cell)
    coverage, lit = sums[..., 3:], 2 if design.keeps_level else 3
    background = _local_mean(sums[..., :3], coverage, cell)
    gain = 8 / (background + 0.25 * background[..., :lit].mean(axis=2, keepdims=True) + 8)
    if design.even_contrast:
        deviation = _cell_deviations(view, _widened(background[..., 1:2], cell), cell)
        gain *= 0.8 / (_local_mean(deviation, coverage, cell) * gain[..., 1:2] + 0.1)
    if design.keeps_level:
        background[..., 2], gain[..., 2] = 128, 1 / 32
    return _contrast(view, _widened(background, cell), _widened(STEPS * gain, cell), cell)


def _local_mean(sums: Values, coverage: Values, cell: int) -> Values:
    """A smooth mean over the field alone, from each cell's sum and its count of pixels in the field."""
    small = np.dstack([sums, coverage]) / cell**2
    for _ in range(2):
        small = np.pad(small, ((1, 1), (1, 1), (0, 0)))
        small = small[:-2] + small[1:-1] + small[2:]
        small = (small[:, :-2] + small[:, 1:-1] + small[:, 2:]) / 9
    return np.asarray(small[..., :-1] / (small[..., -1:] + 1e-6))


def _widened(small: Values, cell: int) -> Values:
    """Each row of cells, interpolated to a row of the view with its channels interleaved."""
    places = ((np.arange(small.shape[1] * cell) + 0.5) / cell - 0.5).clip(0, small.shape[1] - 1)
    left = places.astype(int)
    steps = np.diff(small, axis=1, append=small[:, -1:])
    wide = small.take(left, axis=1) + steps.take(left, axis=1) * (places - left)[:, None]
    return np.asarray(wide.reshape(len(small), -1), np.float32)


@compiled
def _interpolate(wide: Values, row: int, cell: int, out: Values) -> None:
    place = min(max((row + 0.5) / cell - 0.5, 0), len(wide) - 1)
    above, below, share = wide[int(place)], wide[min(int(place) + 1, len(wide) - 1)], np.float32(place - int(place))
    for i in range(len(out)):
        out[i] = above[i] + (below[i] - above[i]) * share


@compiled
def _cell_sums(view: Pixels, cell: int) -> Values:
    """The three channels' sums, and the count of pixels in the field."""
    sums = np.zeros((view.shape[0] // cell, view.shape[1] // cell, 4))
    for row in range(len(view)):
        for column in range(sums.shape[1]):
            red = green = blue = count = 0
            for x in range(column * cell, (column + 1) * cell):
                red, green, blue = red + view[row, x, 0], green + view[row, x, 1], blue + view[row, x, 2]
                count += view[row, x, 0] > 0
            for channel, value in enumerate((red, green, blue, count)):
                sums[row // cell, column, channel] += value
    return sums


@compiled
def _cell_deviations(view: Pixels, background: Values, cell: int) -> Values:
    """The sums of green's distance from its background."""
    sums = np.zeros((view.shape[0] // cell, view.shape[1] // cell, 1))
    level = np.empty(view.shape[1], np.float32)
    for row in range(len(view)):
        _interpolate(background, row, cell, level)
        for column in range(sums.shape[1]):
            total = 0.0
            for x in range(column * cell, (column + 1) * cell):
                total += abs(view[row, x, 1] - level[x]) if view[row, x, 0] else 0
            sums[row // cell, column, 0] += total
    return sums


@compiled
def _contrast(view: Pixels, background: Values, gain: Values, cell: int) -> Pixels:
    flattened = np.empty_like(view)
    level, factor = np.empty(view[0].size, np.float32), np.empty(view[0].size, np.float32)
    for row in range(len(view)):
        _interpolate(background, row, cell, level)
        _interpolate(gain, row, cell, factor)
        given, out = view[row].ravel(), flattened[row].ravel()
        for i in range(len(given)):
            value = (np.float32(given[i]) - level[i]) * factor[i] + np.float32(ZERO + 0.5)
            out[i] = np.int32(min(max(value, np.float32(0)), np.float32(255)))
        for x in range(view.shape[1]):
            if not view[row, x, 0]:
                out[3 * x] = out[3 * x + 1] = out[3 * x + 2] = ZERO
    return flattened
