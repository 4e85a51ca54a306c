"""A quadratic spline after Alvarado-Carrillo et al. (2022): column as a function of row, through five vessel points.

It has no condition on its slope, and so fits a trace more closely than their own, which is in `pipeline.papers`.
"""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from pipeline.arcade.scoring import Score, sample_stops
from pipeline.arrays import Points, Values

_LEAST_GAP = 0.5  # rows between two knots


def draw_splines(knots: Values, samples: int) -> Values:
    """From (candidates, 5, 2), rows ascending, to (candidates, samples, 2), from the first knot to the last."""
    middle, half = (knots[:, -1:, 1] + knots[:, :1, 1]) / 2, (knots[:, -1:, 1] - knots[:, :1, 1]) / 2
    at, stops = (knots[..., 1] - middle) / half, sample_stops(samples)
    joints = (at[:, 1:3] + at[:, 2:4]).T[..., None] / 2  # the three pieces meet halfway between the inner knots

    def basis(t: Values) -> list[Values]:
        return [t**0, t, t * t, *np.maximum(t - joints, 0) ** 2]

    coefficients = np.linalg.solve(np.stack(basis(at), axis=2), knots[..., :1])
    columns = sum(coefficients[:, index] * term for index, term in enumerate(basis(stops)))
    return np.stack([columns, middle + half * stops], axis=2)


def draw_from_thirds(points: Points, count: int, rng: Generator) -> Values:
    """Knots for `count` candidates: one from each third of the rows, and the other two from two different thirds."""
    points = points[points[:, 1].argsort(kind="stable")]
    edges = np.searchsorted(points[:, 1], np.linspace(points[0, 1], points[-1, 1], 4)[:3])
    sizes = np.diff(edges, append=len(points))
    thirds = np.array([[0, 0, 1, 1, 2], [0, 0, 1, 2, 2], [0, 1, 1, 2, 2]])[rng.integers(3, size=count)]
    return np.asarray(points[np.sort(edges[thirds] + (rng.random((count, 5)) * sizes[thirds]).astype(int))], float)


def usable(knots: Values) -> Values:
    """The candidates that have no two knots on one row."""
    return np.asarray(knots[(np.diff(knots[..., 1]) >= _LEAST_GAP).all(axis=1)])


def best_spline(knots: Values, score: Score, samples: int) -> Points | None:
    """The knots of the best candidate; None if all have two knots on one row."""
    knots = usable(knots)
    return knots[score(draw_splines(knots, samples)).argmax()] if len(knots) else None


def polish_spline(
    knots: Points, score: Score, samples: int, steps: Sequence[float], count: int, rng: Generator
) -> Points:
    """Locally optimised RANSAC: each round draws about the best so far, which stays in the running."""
    for step in steps:
        moves = rng.normal(0, step, (count, 5, 2)) * (rng.random((count, 5, 1)) < 0.4)
        moves[0] = 0
        best = best_spline(knots + moves, score, samples)
        knots = knots if best is None else best
    return knots
