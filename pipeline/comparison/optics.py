"""Tells what the camera did between two photos from what the retina did.

The displacement of every cell is a sum of known fields, whose sizes have Gaussian priors. The camera's fields are
those of a curved retina seen through a lens from two directions. The retina's are those of traction, which turns the
arcades about the disc or draws them to the axis, and they are left free so that none of it is put down to the camera.
The posterior gives the camera's part and how well it is known. Points are complex, as in `matching`.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from pipeline.arrays import Values
from pipeline.comparison.matching import Alignment, Cells, bumps, parts

# The priors were fitted to repeat photos by maximum marginal likelihood. Lengths are in D.
_CURVATURE = np.array(
    [-0.02, -0.034, 0.001]
)  # what a change of view brings: the sphere's turning, and the lens's two terms
_CURVATURE_SD = np.array([0.004, 0.015, 0.002])
_SECTORS = np.array([[15, 30, 50, 70, 90, 115, 145], [15, 20, 20, 20, 25, 30, 35]])  # degrees from the axis, and reach
_RAMPS = np.array([[-0.25, 0, 0, 0, 0], [0.5, 0.1, 0.3, 0.6, 1.1]])  # where a squeeze sets in, and over how far
_ROUGHNESS = (1, 2.5, 6)  # all that is not the camera's may be this many times the usual
_UNKNOWN_ASPECT_SD = 0.1
_RIM = (0.05, 0.2)  # cells count for nothing this near to a field's edge, and in full from here


@dataclass(frozen=True)
class Aperture:
    """A camera's field."""

    centre: complex
    radius: float

    def depth(self, points: Values) -> Values:
        return np.asarray(self.radius - np.abs(points - self.centre))


def _camera_fields(points: Values, first: complex, second: complex) -> Values:
    """Given both fields' centres. The order is that of `_camera_sds`."""
    w, gaze, u, v = points - (first + second) / 2, second - first, points - first, points - second
    view = [np.conj(gaze) * w * w, *(v * np.abs(v) ** power - u * np.abs(u) ** power for power in (2, 4))]
    any_way = [w.conj(), np.ones_like(w), w, w * w, np.abs(w) ** 2, w.conj() ** 2]
    return np.stack([*view, v * np.abs(v) ** 2, *(way * each for each in any_way for way in (1, 1j))], axis=-1)


def _camera_sds(gaze: float) -> Values:
    """The view; another lens; astigmatism; shift, turn and scale; and the pupil entered off its centre."""
    fixed, by_gaze = [0.0008, 1, 1, 0.0006, 0.0009, 0.0003], [0.0027, 0, 0, 0.0011, 0.002, 0.0008]
    return np.array([*_CURVATURE_SD, 0.006, *np.hypot(fixed, np.multiply(by_gaze, gaze)).repeat(2)])


def _traction_fields(points: Values) -> Values:
    """Each scaled by its prior: the same in both halves, in one half, at one bearing and in one place alone."""
    x, y, bearing = points.real[:, None], points.imag[:, None], np.degrees(np.abs(np.angle(points)))[:, None]
    spin = 1j * points[:, None] * np.sign(y)
    turn = spin * np.interp(bearing, [0, 35, 95, 180], [0, 1, 1, 0])
    sectors = spin * (1 - np.abs(bearing - _SECTORS[0]) / _SECTORS[1]).clip(0)
    ramps = ((x - _RAMPS[0]) / _RAMPS[1]).clip(0, 1)
    squeezes = 1j * y * ramps * ramps * (3 - 2 * ramps)
    whole, local = np.hstack([turn, squeezes]), bumps(points, 0.6)
    halves = [0.025 * whole * half for half in (y < 0, y > 0)]
    return np.hstack([0.05 * whole, *halves, 0.02 * sectors, 0.01 * turn * local, 0.015 * squeezes[:, 2:3] * local])


class Optics:
    """The camera's part of an alignment. Where `round_fields` is false, either picture may have been stretched."""

    def __init__(self, alignment: Alignment, first: Aperture, second: Aperture, round_fields: bool) -> None:
        assert alignment.cells is not None
        self._warp, cells = alignment.warp, alignment.cells
        self._matched = cells.points
        # With the best similarity taken out, all that is left is small, and so adds up.
        ones = np.column_stack([np.ones_like(cells.points), cells.points])
        self._shift, self._factor = np.linalg.lstsq(ones, cells.points + cells.displacements)[0]
        centre = self._levelled(self._warp.unplace(np.array(second.centre)))
        second = Aperture(complex(centre), second.radius / abs(self._factor * self._warp.factor))
        self._centres = first.centre, second.centre
        self.gaze = abs(second.centre - first.centre)

        camera, traction, rough = self._fields(cells.points), _traction_fields(cells.points), bumps(cells.points, 0.36)
        left = self._levelled(cells.points + cells.displacements) - cells.points - camera[:, :3] @ _CURVATURE
        depth = np.minimum(first.depth(cells.points), second.depth(cells.points))
        misses = parts(cells.displacements - self._warp.displacement(cells.points))
        surprise = np.einsum("ni,nij,nj->n", misses, cells.information, misses)
        trust = np.interp(depth, _RIM, [0.02, 1]) / (1 + surprise / 4)
        gram = _gram(np.hstack([camera, traction, rough, 1j * rough, left[:, None]]), cells, trust)

        usual, count = _camera_sds(self.gaze), camera.shape[1]
        stretched = np.where(np.isin(np.arange(count), (4, 5)), _UNKNOWN_ASPECT_SD, usual)
        roughness = np.full(2 * rough.shape[1], np.hypot(0.001, 0.002 * self.gaze))
        unexplained = np.append(np.ones(traction.shape[1]), roughness)
        fits = [
            _posterior(gram, np.concatenate([sds, times * unexplained]), count)
            for sds in ([usual] if round_fields else [usual, stretched])
            for times in _ROUGHNESS
        ]
        _, self._sizes, self._covariance = max(fits, key=lambda fit: fit[0])
        self._sizes[:3] += _CURVATURE

    def carry(self, points: Values) -> Values:
        """Where points of the first frame would lie in the second, had the retina not changed."""
        return self._warp.place(self._shift + self._factor * (points + self._fields(points) @ self._sizes))

    def nearness(self, points: Values) -> Values:
        """1 among the matched vessels, falling to 0 away from them."""
        return np.asarray(np.interp(np.abs(points[:, None] - self._matched[::3]).min(axis=1), [0.2, 0.5], [1, 0]))

    def movements(self, points: Values, displacements: Values) -> Values:
        """The retina's own part of these displacements, as the first photo would have shown it."""
        return np.asarray(self._levelled(points + displacements) - points - self._fields(points) @ self._sizes)

    def variance(self, points: Values, levers: Values) -> float:
        """Of Re(levers · movements), from what is not known of the camera."""
        slopes = (levers @ self._fields(points)).real
        return float(slopes @ self._covariance @ slopes)

    def _fields(self, points: Values) -> Values:
        return _camera_fields(points, *self._centres)

    def _levelled(self, displaced: Values) -> Values:
        return np.asarray((displaced - self._shift) / self._factor)


def _gram(fields: Values, cells: Cells, trust: Values) -> Values:
    """Every field's product with every other, weighted by what each cell tells."""
    roots = np.linalg.cholesky(cells.information + np.eye(2)) * np.sqrt(trust)[:, None, None]
    rows = np.vstack([roots[:, :1, i] * fields.real + roots[:, 1:, i] * fields.imag for i in (0, 1)])
    return np.asarray(rows.T @ rows)


def _posterior(gram: Values, sds: Values, count: int) -> tuple[float, Values, Values]:
    """The log evidence for these priors, and the mean and covariance of the first `count` sizes. Data come last."""
    factor = cho_factor(gram[:-1, :-1] * np.outer(sds, sds) + np.eye(len(sds)), check_finite=False)
    pull = gram[:-1, -1] * sds
    solved = cho_solve(factor, np.column_stack([pull, np.eye(len(sds), count)]), check_finite=False)
    evidence = 0.5 * pull @ solved[:, 0] - np.log(np.diag(factor[0])).sum()
    sds = sds[:count]
    return float(evidence), solved[:count, 0] * sds, solved[:count, 1:] * np.outer(sds, sds)
