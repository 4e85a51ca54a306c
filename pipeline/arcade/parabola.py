"""The single and the dual parabola y² = 4ax (Oloumi, Rangayyan and Ells 2012)."""

from dataclasses import dataclass

import numpy as np

from pipeline import geometry
from pipeline.arcade.polylines import no_further
from pipeline.arrays import Points, Values

_CANDIDATES = np.geomspace(0.005, 5, 96)
_STEP = 0.025


@dataclass(frozen=True)
class Parabolas:
    """`a` for both veins together, and for each alone."""

    single: float
    superior: float
    inferior: float


def fit_parabolas(superior: Points, inferior: Points) -> Parabolas:
    """The least squared distance to the veins, with the vertex on the disc at (0, 0) and the fovea at (1, 0).

    Veins count as far as the fovea line, beyond which an arcade closes in again.
    """
    above, below = (
        _squared_distances(geometry.resample(no_further(vein, 1), _STEP)).sum(axis=1) for vein in (superior, inferior)
    )
    return Parabolas(_best(above + below), _best(above), _best(below))


def draw_parabolas(people: Values, ends: Points, samples: int) -> Values:
    """From (vertex x, vertex y, a) or (vertex x, vertex y, superior a, inferior a) to (individuals, samples, 2).

    Each half runs to its point nearest to one of the two `ends`. `samples` is odd, so that the vertex is one.
    """
    vertices, k = people[:, None, :2], 1 / (4 * people[:, [2, -1]])
    offsets = ends - vertices
    stops = np.linspace(-1, 1, samples)
    half = (stops > 0).astype(int)
    y = _feet(k, offsets[..., 0], np.abs(offsets[..., 1]))[:, half] * stops
    return vertices + np.stack([k[:, half] * y * y, y], axis=2)


def _feet(k: Values, x: Values, y: Values) -> Values:
    """The height at which x = ky² comes nearest to each point (y ≥ 0): Newton's method, from above the root."""
    linear, cubic = 1 - 2 * k * x, 2 * k**2
    t = np.sqrt(np.maximum(-linear, 0) / cubic) + np.minimum(np.cbrt(y / cubic), y / np.maximum(linear, 1e-9))
    for _ in range(4):
        bend = cubic * t * t
        t = (2 * bend * t + y) / (3 * bend + linear + 1e-12)
    return np.asarray(t)


def _squared_distances(points: Points) -> Values:
    """(candidates, points)."""
    k, x, y = 1 / (4 * _CANDIDATES[:, None]), points[:, 0], np.abs(points[:, 1])
    t = _feet(k, x, y)
    return np.asarray((x - k * t * t) ** 2 + (y - t) ** 2)


def _best(errors: Values) -> float:
    """The candidate of least error, placed between its neighbours by their errors."""
    best = int(errors.argmin())
    if best in (0, len(errors) - 1):
        return float(_CANDIDATES[best])
    before, least, after = errors[best - 1 : best + 2]
    shift = (before - after) / (2 * (before - 2 * least + after))
    return float(_CANDIDATES[best] * (_CANDIDATES[1] / _CANDIDATES[0]) ** shift)
