"""Where each point of the retina in one photo lies in another."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pipeline.arrays import Points, Values

_DEGREE = 5
_SAMPLES = 21
_NEWTON_STEPS = 6


@dataclass(frozen=True)
class Mapping:
    """From the reference image's pixels to the other's: a polynomial over the reference's field.

    It follows the retina, real change included, so it is for lesions and pictures and never for angles.
    """

    centre: tuple[float, float]
    radius: float
    x: tuple[float, ...]
    y: tuple[float, ...]

    @classmethod
    def fitted_to(cls, carry: Callable[[Points], Points], centre: Points, radius: float) -> Mapping:
        stops = np.linspace(-1, 1, _SAMPLES)
        grid = np.dstack(np.meshgrid(stops, stops)).reshape(-1, 2)
        terms = _terms(grid)
        x, y = np.linalg.solve(terms.T @ terms, terms.T @ carry(centre + radius * grid)).round(3).T.tolist()
        return cls((float(centre[0]), float(centre[1])), float(radius), tuple(x), tuple(y))

    def carry(self, points: Points) -> Points:
        """Points of any shape that ends in 2."""
        unit = (np.asarray(points, np.float64) - self.centre) / self.radius
        within = unit.clip(-1, 1)  # a polynomial runs wild beyond its range
        x, y = _chebyshev(within.reshape(-1, 2).T).swapaxes(0, 1)
        by_x = (np.reshape([self.x, self.y], (-1, _DEGREE + 1)) @ y).reshape(2, *x.shape)
        return np.asarray((by_x * x).sum(axis=1).T.reshape(unit.shape) + (unit - within) @ self._slopes())

    def carry_back(self, points: Points) -> Points:
        """From the other image's pixels to the reference's."""
        inverse = np.linalg.inv(self._slopes()) * self.radius
        guess = np.broadcast_to(self.centre, np.shape(points))
        for _ in range(_NEWTON_STEPS):
            guess = guess + (points - self.carry(guess)) @ inverse
        return guess

    def _slopes(self) -> Values:
        ends = _ENDS @ np.transpose([self.x, self.y])
        return np.asarray(ends[:2] - ends[2:])


def _chebyshev(values: Values) -> Values:
    """The polynomials of each degree, along a new first axis."""
    found = np.ones((_DEGREE + 1, *values.shape))
    found[1] = values
    for degree in range(2, _DEGREE + 1):
        found[degree] = found[degree - 1] * (2 * found[1]) - found[degree - 2]
    return found


def _terms(unit: Points) -> Values:
    x, y = _chebyshev(unit.T).swapaxes(0, 1)
    return np.asarray(x.T[:, :, None] * y.T[:, None, :]).reshape(len(unit), -1)


_ENDS = _terms(np.array([[0.5, 0], [0, 0.5], [-0.5, 0], [0, -0.5]]))
