"""Follows the strongest vessel outwards from the disc, above or below the fovea.

The frame is unrolled about the disc into rings and bearings, and dynamic programming finds the best smooth path
across the rings. That weighs a branch's whole course, bridges crossings and faint stretches, and also yields the
best rival path, which says how sure the choice is.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np
from scipy.linalg import solveh_banded
from scipy.ndimage import gaussian_filter1d, minimum_filter1d

from pipeline import geometry
from pipeline.arrays import Map, Mask, Points, Values
from pipeline.compiled import compiled
from pipeline.results import ANGLE_RADIUS
from pipeline.vessels import frame

SUPERIOR, INFERIOR = -1, 1

# Rings grow geometrically, so that one slope is the same heading on every ring.
_RADII = np.exp(np.arange(np.log(0.11), np.log(1.7), 0.018))
_BEARINGS = np.arange(np.radians(8), np.radians(165), 0.006)
_CIRCLE = int(np.abs(_RADII - ANGLE_RADIUS).argmin())
_STEEPEST = 8  # bearings per ring
_SHARPEST = 3  # change of slope per ring
_BEND_COST = 0.1
_RIVAL_APART = np.radians(5)
_TAKEN = (0.7, 1.2)  # radii
_VIA_SLACK = 4  # px
_VIA_COST = 10  # for each px beyond that
_BARE = 0.06  # strength of bare retina: sets the price of a gap
_UNSEEN = 0.33  # strength assumed beyond the camera's field
_COURSE_WEIGHT = 0.07
_CROSSING_DISTRUST = 20
_LEAST_TRUST = 0.0005


@dataclass(frozen=True, eq=False)
class TracedPath:
    line: Points  # in the frame, from the disc outwards
    lead: float  # over the best path that crosses the headline circle elsewhere


@cache
def _grid(half: int) -> tuple[Map, Map]:
    x = frame.DISC[0] + frame.D * _RADII[:, None] * np.cos(_BEARINGS)
    y = frame.DISC[1] + frame.D * _RADII[:, None] * np.sin(_BEARINGS) * half
    return x.astype(np.float32), y.astype(np.float32)


@cache
def _course() -> tuple[Map, Map]:
    """What each ring counts for, and the cost of straying from the course that arcades take."""
    weight = np.interp(_RADII, [0.14, 0.3, 0.6, 1.1, 1.7], [0.25, 0.6, 1, 0.7, 0.4])[:, None]
    usual = np.interp(_RADII, [0.14, 0.4, 0.75, 1.2, 1.7], [100, 78, 62, 46, 34])[:, None]
    spread = np.interp(_RADII, [0.14, 0.4, 0.75, 1.7], [35, 20, 14, 12])[:, None]
    return weight.astype(np.float32), (((np.degrees(_BEARINGS) - usual) / spread) ** 2).astype("f4")


@compiled
def _best_paths(reward: Map, bend_costs: Values) -> Values:
    """The score of the best path from the first ring to each (ring, slope, bearing)."""
    rings, bearings = reward.shape
    slopes = 2 * _STEEPEST + 1
    best = np.empty((rings, slopes, bearings), np.float32)
    best[0] = reward[0]
    for ring in range(1, rings):
        for slope in range(slopes):
            shift = slope - _STEEPEST
            low, high = max(0, shift), bearings + min(0, shift)
            best[ring, slope, :low] = best[ring, slope, high:] = -1e6
            here, gain = best[ring, slope, low:high], reward[ring, low:high]
            # Always as many slopes, so that their loop is unrolled; the costs rule out those too far off.
            first = min(max(0, slope - _SHARPEST), slopes - 2 * _SHARPEST - 1)
            there, costs = best[ring - 1, first:].ravel()[low - shift :], bend_costs[slope, first:]
            for bearing in range(high - low):
                most = np.float32(-1e6)
                for before in range(2 * _SHARPEST + 1):
                    most = max(most, there[np.uintp(before * bearings + bearing)] - costs[before])
                here[bearing] = most + gain[bearing]
    return best


@cache
def _bend_costs() -> Values:
    slopes = np.arange(-_STEEPEST, _STEEPEST + 1)
    headings = np.arctan(slopes / 3) * 3
    costs = _BEND_COST * np.abs(headings[:, None] - headings) ** 1.5 + 0.002 * slopes[:, None] ** 2
    return np.where(np.abs(slopes[:, None] - slopes) > _SHARPEST, 1e6, costs).astype(np.float32)


def strength_of(vessels: Map, inside: Mask) -> Map:
    """High along the middle of a wide vessel: blurring turns width into height."""
    strength = cv2.GaussianBlur(vessels, (0, 0), 2.6) * (0.5 + 0.5 * cv2.GaussianBlur(vessels, (0, 0), 0.8))
    return np.where(inside, strength + np.float32(_BARE), np.float32(_UNSEEN))


def follow(strength: Map, half: int, via: Points | None = None) -> TracedPath:
    """`via` holds points that the path should pass, within a few pixels."""
    x, y = _grid(half)
    reward = _rewards(strength, half, _COURSE_WEIGHT)
    for point in () if via is None else via:
        ring = np.abs(_RADII - np.linalg.norm(point - frame.DISC) / frame.D).argmin()
        reward[ring] -= _VIA_COST * (np.hypot(x[ring] - point[0], y[ring] - point[1]) - _VIA_SLACK).clip(0, 30)
    outwards, path = _best_path(reward)
    inwards = _best_paths(np.ascontiguousarray(reward[: _CIRCLE - 1 : -1]), _bend_costs())[-1, ::-1]
    through = (outwards[_CIRCLE] + inwards).max(axis=0) - reward[_CIRCLE]
    rivals = np.abs(_BEARINGS - _BEARINGS[path[_CIRCLE]]) > _RIVAL_APART
    return TracedPath(_line(path, half), float(through.max() - through[rivals].max()))


def follow_another(strength: Map, half: int, taken: Sequence[Points]) -> Points:
    """The best path that keeps off these lines near the headline circle, with less regard for the usual course."""
    left = strength.copy()
    for line in taken:
        radii = np.linalg.norm(line - frame.DISC, axis=1) / frame.D
        stretch = np.rint(line[(radii > _TAKEN[0]) & (radii < _TAKEN[1])]).astype(np.int32)
        cv2.polylines(left, [stretch], False, (_BARE / 2,), 11)
    return _line(_best_path(_rewards(left, half, _COURSE_WEIGHT / 2))[1], half)


def _rewards(strength: Map, half: int, course_weight: float) -> Map:
    weight, straying = _course()
    unrolled = cv2.remap(strength, *_grid(half), cv2.INTER_LINEAR, borderValue=_UNSEEN)
    return np.asarray(weight * (np.log(unrolled) - course_weight * straying))


def _best_path(reward: Map) -> tuple[Values, Values]:
    """All paths' scores, and the best one's bearing on each ring."""
    best = _best_paths(reward, _bend_costs())
    return best, _walk_back(best, _bend_costs(), *np.unravel_index(best[-1].argmax(), best.shape[1:]))[::-1]


def _line(path: Values, half: int) -> Points:
    return np.column_stack([each[np.arange(len(_RADII)), path] for each in _grid(half)])


@compiled
def _walk_back(best: Values, bend_costs: Values, slope: np.intp, bearing: np.intp) -> Values:
    """The bearings of the best path to this place on the last ring, from there to the first."""
    path = np.empty(len(best), np.intp)
    path[0] = bearing
    for step in range(1, len(best)):
        path[step] = path[step - 1] - (slope - _STEEPEST)
        slope = (best[-1 - step, :, path[step]] - bend_costs[slope]).argmax()
    return path


def sample(values: Map, points: Points) -> Values:
    """A map's values at points of shape (n, 2) or (n, m, 2); zero beyond it."""
    grid = points.reshape(len(points), -1, 2).astype(np.float32)
    return cv2.remap(values, grid, None, cv2.INTER_LINEAR).reshape(points.shape[:-1])


def across(line: Points, offsets: Values) -> Points:
    """(n, offsets, 2): points on the normal at each point of the line."""
    tangents = gaussian_filter1d(np.gradient(line, axis=0), 2, axis=0, mode="nearest")
    normals = tangents[:, ::-1] * [1, -1] / (np.linalg.norm(tangents, axis=1, keepdims=True) + 1e-9)
    return np.asarray(line[:, None] + normals[:, None] * offsets[:, None])


def centre_on(kind: Map, vessels: Map, line: Points) -> Points:
    """Moves a path onto the centre line of a vessel of this kind, a point every 2 px.

    Where a vessel of the other kind crosses it, its centre cannot be told, and the line is carried smoothly through.
    """
    offsets = np.arange(-5.0, 6)
    nearness = np.exp(-((offsets / 4.5) ** 2))
    for _ in range(2):
        line = geometry.resample(line, 2)
        points = across(line, offsets)
        ours = sample(kind, points)
        weights = ours**2 * nearness + 0.01
        centres = (points * weights[..., None]).sum(axis=1) / weights.sum(axis=1, keepdims=True)
        purity = (ours @ nearness + 0.1) / (sample(vessels, points) @ nearness + 0.1)
        line = _smooth(centres, minimum_filter1d(purity, 3) ** _CROSSING_DISTRUST + _LEAST_TRUST)
    return line


def _smooth(line: Points, trust: Values) -> Points:
    """Trades distance from the trusted points against bending (Whittaker's smoother)."""
    bands = np.array([np.convolve(np.ones(len(line) - 2), band) for band in ([1, 4, 1], [-2, -2, 0], [1, 0, 0])])
    bands[0] += trust
    return np.asarray(solveh_banded(bands, trust[:, None] * line, lower=True))
