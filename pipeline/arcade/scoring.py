"""Scores many candidate curves at once. Higher is better.

Curves are (candidates, samples, 2), each running down the rows, in pixels of about a DRIVE photo's size.
"""

from collections.abc import Callable

import cv2
import numpy as np

from pipeline.arrays import Map, Points, Values
from pipeline.compiled import compiled_loosely

type Score = Callable[[Values], Values]

INLIER_REACH = 15
_MARGIN = 8
_PROBES = 3  # on each segment of a curve


def sample_stops(count: int) -> Values:
    """From -1 to 1, closest at the ends, where an arcade runs nearly along a row."""
    return np.asarray(-np.cos(np.linspace(0, np.pi, count)))


def inlier_weight(weights: Map) -> Score:
    """The summed weight of the pixels within 15 px of a curve, which is followed row by row inside the picture."""
    running = np.pad(weights.cumsum(axis=1, dtype=np.float32), ((0, 0), (1, 0)))
    return lambda curves: _inlier_weights(np.ascontiguousarray(curves, np.float32), running)


def closeness(points: Points, landmarks: int, patience: float) -> Score:
    """Minus the mean distance from a curve to the points, and back from `landmarks` of them.

    No point counts as more than `patience` away from the curve, so that other vessels cannot drag it.
    """
    corner = np.floor(points.min(axis=0)) - _MARGIN
    x, y = np.rint(points - corner).astype(int).T
    elsewhere = np.ones((y.max() + _MARGIN, x.max() + _MARGIN), np.uint8)
    elsewhere[y, x] = 0
    distances = cv2.distanceTransform(elsewhere, cv2.DIST_L2, cv2.DIST_MASK_3)
    few = np.ascontiguousarray((points[np.linspace(0, len(points) - 1, landmarks).astype(int)] - corner).T, np.float32)
    return lambda curves: -_mean_distances((curves - corner).astype(np.float32, order="C"), distances, few, patience)


@compiled_loosely
def _inlier_weights(curves: Values, running: Map) -> Values:
    """In each row the inliers are one run of columns, which running sums give at once."""
    rows, last, reach = running.shape[0], running.shape[1] - 1, INLIER_REACH
    chords = np.sqrt(reach**2 - np.arange(-reach, reach + 1) ** 2).astype(np.float32)
    totals = np.zeros(len(curves))
    columns = np.empty(rows, np.float32)
    left, right = np.empty(rows + 2 * reach, np.float32), np.empty(rows + 2 * reach, np.float32)
    for index, curve in enumerate(curves):
        top, bottom = max(int(np.ceil(curve[0, 1])), 0), min(int(np.floor(curve[-1, 1])), rows - 1)
        count, end = bottom - top + 1, 1
        for row in range(top, bottom + 1):
            while curve[end, 1] < row:
                end += 1
            share = (row - curve[end - 1, 1]) / (curve[end, 1] - curve[end - 1, 1] + np.float32(1e-6))
            columns[row - top] = curve[end - 1, 0] + share * (curve[end, 0] - curve[end - 1, 0])
        left[:], right[:] = last, -1
        for shift, chord in enumerate(chords):
            lefts, rights = left[shift:], right[shift:]
            for i in range(count):
                lefts[i] = min(lefts[i], columns[i] - chord)
                rights[i] = max(rights[i], columns[i] + chord)
        for row in range(max(top - reach, 0), min(bottom + reach + 1, rows)):
            first = int(np.ceil(max(left[row - top + reach], 0)))
            after = int(min(right[row - top + reach] + 1, last))
            if first < after:
                totals[index] += running[row, after] - running[row, first]
    return totals


@compiled_loosely
def _mean_distances(curves: Values, distances: Map, landmarks: Values, patience: float) -> Values:
    rows, columns = distances.shape
    zero, one = np.float32(0), np.float32(1)
    xs, ys = landmarks[0], landmarks[1]
    totals, nearest = np.empty(len(curves)), np.empty(len(xs), np.float32)
    for index, curve in enumerate(curves):
        nearest[:] = patience**2
        length, away = 1e-6, 0.0
        for start in range(len(curve) - 1):
            x, y = curve[start, 0], curve[start, 1]
            dx, dy = curve[start + 1, 0] - x, curve[start + 1, 1] - y
            square = dx * dx + dy * dy + np.float32(1e-6)
            step = np.sqrt(square)
            length += step
            for probe in range(_PROBES):
                at_x, at_y = x + dx * (probe + 0.5) / _PROBES, y + dy * (probe + 0.5) / _PROBES
                column, row = min(max(at_x, 0), columns - 1), min(max(at_y, 0), rows - 1)
                away += step * (distances[int(row + 0.5), int(column + 0.5)] + abs(at_x - column) + abs(at_y - row))
            inverse = one / square
            for i in range(len(xs)):
                along = min(max(((xs[i] - x) * dx + (ys[i] - y) * dy) * inverse, zero), one)
                off_x, off_y = xs[i] - x - along * dx, ys[i] - y - along * dy
                nearest[i] = min(nearest[i], off_x * off_x + off_y * off_y)
        back = zero
        for i in range(len(xs)):
            back += np.sqrt(nearest[i])
        totals[index] = away / (_PROBES * length) + back / len(xs)
    return totals
