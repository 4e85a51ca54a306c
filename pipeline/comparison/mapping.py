"""Where each point of the retina in one photo lies in another."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.polynomial.chebyshev import chebvander2d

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
    def fitted_to(cls, carry: Callable[[Points], Points], centre: Points, radius: float) -> "Mapping":
        stops = np.linspace(-1, 1, _SAMPLES)
        grid = np.dstack(np.meshgrid(stops, stops)).reshape(-1, 2)
        terms = _terms(grid)
        x, y = np.linalg.solve(terms.T @ terms, terms.T @ carry(centre + radius * grid)).round(3).T.tolist()
        return cls((float(centre[0]), float(centre[1])), float(radius), tuple(x), tuple(y))

    def carry(self, points: Points) -> Points:
        """Points of any shape that ends in 2."""
        unit = (np.asarray(points, np.float64) - self.centre) / self.radius
        within = unit.clip(-1, 1)  # a polynomial runs wild beyond its range
        return np.asarray(_terms(within) @ np.transpose([self.x, self.y]) + (unit - within) @ self._slopes())

    def carry_back(self, points: Points) -> Points:
        """From the other image's pixels to the reference's."""
        inverse = np.linalg.inv(self._slopes()) * self.radius
        guess = np.broadcast_to(self.centre, np.shape(points))
        for _ in range(_NEWTON_STEPS):
            guess = guess + (points - self.carry(guess)) @ inverse
        return guess

    def _slopes(self) -> Values:
        ends = _terms(np.array([[0.5, 0], [0, 0.5], [-0.5, 0], [0, -0.5]])) @ np.transpose([self.x, self.y])
        return np.asarray(ends[:2] - ends[2:])


def _terms(unit: Points) -> Values:
    terms = chebvander2d(unit[..., 0], unit[..., 1], [_DEGREE, _DEGREE])
    return np.asarray(terms).reshape(*unit.shape[:-1], (_DEGREE + 1) ** 2)
