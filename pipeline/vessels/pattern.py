"""Density, fractal dimension and tortuosity, in a region that disc-centred and macula-centred photos both show."""

from functools import cache

import cv2
import numpy as np
from skimage.morphology import skeletonize

from pipeline import geometry
from pipeline.arrays import Map, Points, Values
from pipeline.vessels import frame

BOXES = np.array([4, 8, 16, 32, 64])  # px of the frame
STRETCH = 15  # steps of a centre line: an eighth of D
_WIDTH_BLUR = 1.5  # px. Blurring turns a vessel's width into height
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
    return _ramp(radii, 0.15, 0.3) * _ramp(radii, 1.0, 0.6) * _ramp(x, -0.3, -0.05)


def density(vessels: Map, weights: Map) -> float:
    return float(np.vdot(vessels, weights) / weights.sum())


def fractal_dimension(vessels: Map, weights: Map) -> float:
    """Box counting on the skeleton.

    A capillary at the limit of sight counts in part, since whether it shows depends on the photo.
    """
    left, top, width, height = cv2.boundingRect((weights > 0).view(np.uint8))
    reach = BOXES[-1] // 2
    window = np.s_[max(0, top - reach) : top + height + reach, max(0, left - reach) : left + width + reach]
    vessels, weights = vessels[window], np.ascontiguousarray(weights[window])
    occupied = skeletonize(vessels > 0.25) * _ramp(cv2.GaussianBlur(vessels, (9, 9), _WIDTH_BLUR), 0.1, 0.5)
    return box_dimension(occupied, weights)


def box_dimension(occupied: Map, weights: Map) -> float:
    """Dilating by a box marks every placing of it that is occupied, so this is the mean over all grids."""
    shares = [np.vdot(cv2.dilate(occupied, np.ones((side, side), np.uint8)), weights) for side in BOXES]
    return float(-np.polyfit(np.log(BOXES), np.log(shares / BOXES**2), 1)[0])


def tortuosity(lines: list[Points], kind: Map, weights: Map) -> float | None:
    """Length over straight distance, on every stretch of one length. Wider vessels count for more.

    The mean is taken of the root of the excess over 1, which grows as a bend's depth does. A mean of the ratios
    themselves would be decided by the one sharpest bend.
    """
    if not lines:
        return None
    points = np.concatenate(lines)
    line = np.repeat(np.arange(len(lines)), [len(each) for each in lines])
    columns, rows = np.rint(points).astype(int).T
    strength = (cv2.GaussianBlur(kind, (11, 11), 2)[rows, columns] - 0.1).clip(0) ** 2
    starts = np.flatnonzero(line[STRETCH:] == line[:-STRETCH])
    ends = starts + STRETCH
    if weights[rows, columns][starts + STRETCH // 2].sum() < _LEAST_STRETCHES:
        return None
    along, weight = geometry.arc_lengths(points), np.cumsum(strength * weights[rows, columns], dtype=np.float64)
    chords = np.hypot(*(points[ends] - points[starts]).T)
    excess = ((along[ends] - along[starts]) / chords.clip(1) - 1).clip(0)
    return float(1 + np.average(np.sqrt(excess), weights=weight[ends] - weight[starts] + 1e-9) ** 2)
