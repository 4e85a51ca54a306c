"""Seeded region growing over 8 neighbours, with a running mean and deviation."""

import numpy as np

from pipeline.arrays import Map, Mask, Pixels, Points, Values
from pipeline.compiled import compiled
from pipeline.terms import GrowthRule


def grow_regions(
    image: Map | Pixels,
    seeds: Points,
    rule: GrowthRule,
    tolerance: float,
    *,
    sigma_floor: float = 1.0,
    allowed: Mask | None = None,
    max_area: int | None = None,
) -> Values:
    """int32 labels: `i + 1` on the region of `seeds[i]`, and 0 elsewhere. The cost follows the area grown.

    Seeds grow one after another, breadth first; one that is outside, not allowed or already taken grows nothing.
    A pixel joins if it is within `tolerance` of the region's mean: in deviations, which count as no less than
    `sigma_floor`, or in grey levels. A pixel turned away is asked again by each later neighbour.
    """
    if allowed is None:
        allowed = np.ones(image.shape, bool)
    if image.ndim != 2 or allowed.shape != image.shape:
        raise ValueError(f"Regions grow on one channel and a mask of its shape, not {image.shape} and {allowed.shape}.")
    by_deviation = rule == GrowthRule.DEVIATION
    return _grow(
        np.ascontiguousarray(image),
        np.ascontiguousarray(allowed, bool),
        np.rint(seeds).astype(np.int64, order="C").reshape(-1, 2),
        float(tolerance * sigma_floor if by_deviation else tolerance) ** 2,
        float(tolerance if by_deviation else 0) ** 2,
        image.size if max_area is None else int(max_area),
    )


@compiled
def _grow(image: Map, allowed: Mask, seeds: Points, least_square: float, variances: float, max_area: int) -> Values:
    """A pixel's squared difference from the mean may be `least_square`, or `variances` times the variance."""
    rows, columns = image.shape
    labels = np.zeros((rows, columns), np.int32)
    queue = np.empty((rows * columns, 2), np.int32)
    for index in range(len(seeds)):
        x, y = seeds[index, 0], seeds[index, 1]
        if not (0 <= x < columns and 0 <= y < rows) or labels[y, x] or not allowed[y, x]:
            continue
        labels[y, x] = index + 1
        queue[0, 0], queue[0, 1] = x, y
        # Sums are taken about the seed's value, which keeps them small.
        origin, total, squares = np.float64(image[y, x]), 0.0, 0.0
        mean, limit, area, done = 0.0, least_square, 1, 0
        while done < area < max_area:
            x, y = queue[done, 0], queue[done, 1]
            done += 1
            for row in range(max(y - 1, 0), min(y + 2, rows)):
                for column in range(max(x - 1, 0), min(x + 2, columns)):
                    if labels[row, column] or not allowed[row, column] or area == max_area:
                        continue
                    value = image[row, column] - origin
                    if (value - mean) ** 2 <= limit:
                        labels[row, column] = index + 1
                        queue[area, 0], queue[area, 1] = column, row
                        area, total, squares = area + 1, total + value, squares + value * value
                        mean = total / area
                        limit = max(least_square, variances * (squares / area - mean * mean))
    return labels
