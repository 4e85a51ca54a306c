"""Density, fractal dimension and tortuosity, in a region that disc-centred and macula-centred photos both show."""

from collections.abc import Sequence
from functools import cache

import cv2
import numpy as np

from pipeline import geometry
from pipeline.arrays import Map, Values
from pipeline.vessels import frame
from pipeline.vessels.centre_lines import CentreLines

BOXES = np.array([8, 16, 32, 64])  # px of the frame
STRETCH = 15  # steps of a centre line: an eighth of D
_CELL = 4  # px: boxes are placed on a grid this fine
_FAINT = (0.25, 0.6)  # strengths of a line between which it comes to count in full
_THIN = 0.2  # the strength at which its bends count for nothing
_LEAST_STRETCHES = 60  # in the region: half of D in all


def _ramp(values: Values, zero: float, one: float) -> Values:
    return np.asarray(((values - zero) / (one - zero)).clip(0, 1), np.float32)


@cache
def region() -> Map:
    """What each pixel of the frame counts for: the retina on the fovea's side of the disc, out to the fovea.

    Its edges fade, because the arcades run along them: at a sharp edge, a slightly misplaced fovea adds a whole vein.
    """
    rows, columns = np.indices(frame.SIZE[::-1])
    x, y = (columns - frame.DISC[0]) / frame.D, (rows - frame.DISC[1]) / frame.D
    radii = np.hypot(x, y)
    return np.asarray(_ramp(radii, 0.15, 0.3) * _ramp(radii, 1.0, 0.6) * _ramp(x, -0.3, -0.05))


def density(vessels: Map, weights: Map) -> float:
    return float(np.vdot(vessels, weights) / weights.sum())


def fractal_dimension(kinds: Sequence[CentreLines], weights: Map) -> float | None:
    """Box counting on the centre lines. A thin one counts in part: whether it shows is up to the photo."""
    points, strengths = (np.concatenate([getattr(each, name) for each in kinds]) for name in ("points", "strengths"))
    cells = np.ascontiguousarray(weights[::_CELL, ::_CELL])
    occupied = np.zeros_like(cells)
    columns, rows = (points / _CELL).astype(int).T
    np.maximum.at(occupied, (rows, columns), _ramp(strengths, *_FAINT))
    return box_dimension(occupied, cells, BOXES // _CELL)


def box_dimension(occupied: Map, weights: Map, sides: Values) -> float | None:
    """Dilating by a box marks every placing of it that is occupied, so this is the mean over all grids."""
    shares = np.array([np.vdot(cv2.dilate(occupied, np.ones((side, side), np.uint8)), weights) for side in sides])
    return float(-np.polyfit(np.log(sides), np.log(shares / sides**2), 1)[0]) if shares.all() else None


def tortuosity(lines: CentreLines, weights: Map) -> float | None:
    """Length over straight distance, on every stretch of one length. Wider vessels count for more.

    The mean is taken of the root of the excess over 1, which grows as a bend's depth does. A mean of the ratios
    themselves would be decided by the one sharpest bend.
    """
    columns, rows = np.rint(lines.points).astype(int).T
    starts = np.flatnonzero(lines.numbers[STRETCH:] == lines.numbers[:-STRETCH])
    ends, in_region = starts + STRETCH, weights[rows, columns]
    if in_region[starts + STRETCH // 2].sum() < _LEAST_STRETCHES:
        return None
    along, counted = geometry.arc_lengths(lines.points), np.cumsum((lines.strengths - _THIN).clip(0) ** 2 * in_region)
    chords = np.hypot(*(lines.points[ends] - lines.points[starts]).T)
    excess = ((along[ends] - along[starts]) / chords.clip(1) - 1).clip(0)
    return float(1 + np.average(np.sqrt(excess), weights=counted[ends] - counted[starts] + 1e-9) ** 2)
