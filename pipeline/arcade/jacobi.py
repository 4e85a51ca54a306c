"""The Jacobi series of Soto-Álvarez et al.: column = C0 + Σ Ci·Ji(x; α, β), with x from -1 to 1 down the rows.

An individual is (C0, ..., C4, α, β).
"""

import numpy as np
from numpy.random import Generator
from scipy.special import eval_jacobi

from pipeline.arcade.bumda import bumda
from pipeline.arcade.scoring import Score, sample_stops
from pipeline.arrays import Points, Values

LOW = np.array([-200.0] * 5 + [-0.999] * 2)
HIGH = np.array([200.0] * 5 + [1.0] * 2)
_DEGREES = np.arange(5)
_NODES = sample_stops(5)
_FROM_NODES = np.linalg.inv(np.vander(_NODES))


def draw_series(people: Values, rows: tuple[float, float], samples: int) -> Values:
    """(individuals, samples, 2). A quartic is fixed by five values, so the polynomials are evaluated at only five."""
    terms = eval_jacobi(_DEGREES, people[:, 5, None, None], people[:, 6, None, None], _NODES[:, None])
    stops = sample_stops(samples)
    curves = np.empty((len(people), samples, 2))
    curves[..., 0] = (terms @ people[:, :5, None])[..., 0] @ (np.vander(stops, 5) @ _FROM_NODES).T
    curves[..., 1] = np.interp(stops, (-1, 1), rows)
    return curves


def least_squares(points: Points, rows: tuple[float, float]) -> Values:
    """The individual with α = β = 0 whose columns are nearest the points'."""
    few = points[:: max(1, len(points) // 64)]
    terms = eval_jacobi(_DEGREES, 0, 0, np.interp(few[:, 1:], rows, (-1, 1)))
    return np.append(np.linalg.lstsq(terms, few[:, 0])[0], [0, 0])


def best_series(
    people: Values, rows: tuple[float, float], score: Score, samples: int, generations: int, rng: Generator
) -> Values:
    return bumda(lambda people: score(draw_series(people, rows, samples)), people, LOW, HIGH, generations, rng)
