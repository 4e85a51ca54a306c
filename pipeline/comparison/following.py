"""Follows one photo's vein in another, whatever branch that photo would have chosen alone."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import gaussian_filter1d, minimum_filter1d

from pipeline import geometry
from pipeline.arrays import Points, Values
from pipeline.comparison.matching import PIXEL, Matcher, Warp, sample, to_unit
from pipeline.results import ANGLE_RADIUS

_STEP = 0.5 * PIXEL  # across the vein
_HALF_PROFILE = 8  # steps
_REACH = 7  # steps that the vein may lie from where its neighbours put it
_GAP_MARGIN = 5  # points
_COURSE_SD = 0.07  # in D, about the measuring circle
_COURSE_REACH = 0.4
_FAR_WEIGHT = 0.02


@dataclass(frozen=True, eq=False)
class Followed:
    """Complex points of the first photo's frame, as in `matching`."""

    line: Values
    normals: Values
    displacements: Values  # to the same vein in the second photo
    trust: Values  # 0 to 1: that both photos show it there

    @property
    def coverage(self) -> float:
        """The share of the measured stretch that both photos show."""
        radii = np.abs(self.line)
        whole = _nearness(np.arange(0, 2, 0.01)).sum() * 0.01
        return float((self.trust * _nearness(radii)) @ np.gradient(radii) / whole)

    @property
    def levers(self) -> Values:
        """The mean turn about the disc, in radians, that displacements d give the vein is Re(levers · d).

        The mean is over circles near the measuring one, and needs only the movement across the vein.
        """
        radii = np.abs(self.line)
        weights = self.trust * _nearness(radii) / radii.clip(0.1)
        outwards = (self.normals.conj() * 1j * self.line).real
        return np.asarray(weights * self.normals.conj() / (weights @ outwards + 1e-9))

    def scatter(self, movements: Values) -> float:
        """In radians: how unevenly the vein seems to have moved. Traction is smooth, and a false match is not."""
        radii, across = np.abs(self.line), (self.normals.conj() * movements).real
        weights = self.trust * _nearness(radii)
        trend = np.polyval(np.polyfit(radii, across, 1, w=np.sqrt(weights) + 1e-6), radii)
        return float(np.sqrt(np.average((across - trend) ** 2, weights=weights)) / ANGLE_RADIUS)


def _nearness(radii: Values) -> Values:
    """The rest of the vein counts a little, so that it stands in where the circle itself is hidden."""
    off = np.abs(radii - ANGLE_RADIUS)
    return np.asarray((np.exp(-0.5 * (off / _COURSE_SD) ** 2) + _FAR_WEIGHT) * (off < _COURSE_REACH))


def follow(vein: Points, matcher: Matcher, warp: Warp) -> Followed:
    """Slides the vein's cross-section in the first photo over that in the second, at each point of its course."""
    line = to_unit(geometry.resample(vein, 2))
    tangents = gaussian_filter1d(np.gradient(line), 2, mode="nearest")
    normals = 1j * tangents / (np.abs(tangents) + 1e-12)
    offsets = _STEP * np.arange(-_HALF_PROFILE - _REACH, _HALF_PROFILE + _REACH + 1)
    displacements = warp.displacement(line)
    here = line[:, None] + normals[:, None] * offsets
    there = warp.place(here + displacements[:, None])
    window = np.hanning(2 * _HALF_PROFILE + 3)[1:-1]
    fixed = sample(matcher.fixed, here)[:, None, _REACH:-_REACH]
    moving = sliding_window_view(sample(matcher.moving, there), len(window), axis=1)
    both, first, second = (
        gaussian_filter1d(product @ window, 2.5, axis=0) for product in (fixed * moving, fixed**2, moving**2)
    )
    likeness = both / np.sqrt((first + 10) * (second + 10))
    best = (likeness - 0.004 * np.arange(-_REACH, _REACH + 1) ** 2)[:, 1:-1].argmax(axis=1) + 1
    before, peak, after = np.take_along_axis(likeness, best[:, None] + [-1, 0, 1], axis=1).T
    between = ((after - before) / (2 * (2 * peak - before - after).clip(1e-6))).clip(-1, 1)
    middle = np.s_[:, len(offsets) // 2, None]
    inside = sample(matcher.fixed_inside, here[middle]) & sample(matcher.moving_inside, there[middle])
    trust = np.interp(peak, [0.55, 0.85], [0, 1]) * inside[:, 0]
    trust = minimum_filter1d(trust, _GAP_MARGIN)  # where a vein fades, it is easily taken for the edge of what hides it
    slips = gaussian_filter1d(trust * (best + between - _REACH), 1.5) / (gaussian_filter1d(trust, 1.5) + 0.01)
    return Followed(line, normals, displacements + _STEP * slips * normals, trust)
