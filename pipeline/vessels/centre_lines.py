"""The centre line of every artery, or every vein, in the frame.

Lines are followed one by one, the widest vessel first, so that a trunk stays one line through its forks and crossings.
A skeleton would break at each of them, and differently in every photo.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from pipeline.arrays import Map, Points, Values
from pipeline.compiled import compiled_loosely
from pipeline.vessels import frame

STEP = 1.5  # px between a line's points
_SEED = 0.4  # probability from which a line starts
_FAINTEST = 0.2  # and down to which it is followed
_LONGEST_GAP = 6  # steps: enough to pass under the widest vessel
_LEAST_POINTS = 6
_OTHER_KIND = 0.25  # what a crossing vessel counts for: more than bare retina, less than the vessel itself
_TURNS = tuple(math.radians(each) for each in (0, -12, 12, -26, 26, -42, 42))
_TURN_COST = 0.35
_MARGIN = 7  # px that a step looks ahead, and one more
_SEED_SPACING = 3  # px
_WINDOW = np.s_[40:440, :288]  # of the frame: a little more than 1 D about the disc, which is all that is measured


@dataclass(frozen=True, eq=False)
class CentreLines:
    """The points of one line after another."""

    points: Points
    numbers: Values  # of each point's line
    strengths: Values  # 0 to 1: the height of the blurred map, which grows with the vessel's width


def centre_lines(kind: Map, vessels: Map) -> CentreLines:
    """`kind` is the probability of the vessels sought, and `vessels` that of any."""
    own = np.ascontiguousarray(kind[_WINDOW])
    guide = cv2.GaussianBlur(cv2.addWeighted(own, 1 - _OTHER_KIND, vessels[_WINDOW], _OTHER_KIND, 0), (9, 9), 1.5)
    own = cv2.GaussianBlur(own, (5, 5), 1.0)
    points, ends = np.empty((own.size // 8, 2)), np.zeros(own.size // 8, np.int64)
    count = _follow_all(own, guide, _seeds(own, guide), np.zeros(own.shape, np.int32), points, ends)
    points, numbers = points[: ends[count]], np.repeat(np.arange(count), np.diff(ends[: count + 1]))
    inner = np.flatnonzero(numbers[2:] == numbers[:-2]) + 1
    points[inner] = (points[inner - 1] + points[inner] + points[inner + 1]) / 3
    columns, rows = np.rint(points).astype(int).T
    return CentreLines(points + np.array([0, _WINDOW[0].start]), numbers, guide[rows, columns])


def polar(points: Points) -> tuple[Values, Values]:
    """Distances from the disc in D, and bearings from the fovea's direction."""
    x, y = ((points - frame.DISC) / frame.D).T
    return np.hypot(x, y), np.arctan2(y, x)


def _seeds(own: Map, guide: Map) -> Values:
    """Flat indices of the crests that a grid of rows and columns meets, the strongest first."""
    width = own.shape[1]
    places = np.flatnonzero(own[_MARGIN + 1 : -_MARGIN - 1] > _SEED) + (_MARGIN + 1) * width
    rows, columns = np.divmod(places, width)
    heights = guide.ravel()
    crest = np.zeros(len(places), bool)
    for stride, line in ((1, rows), (width, columns)):
        highest = np.maximum(heights[places - stride], heights[places + stride])
        crest |= (line % _SEED_SPACING == 0) & (heights[places] >= highest)
    places = places[crest & (columns > _MARGIN) & (columns < width - 1 - _MARGIN)]
    return np.asarray(places[np.argsort(-heights[places], kind="stable")])


@compiled_loosely
def _at(values: Map, x: float, y: float) -> float:
    column, row = int(x), int(y)
    right, down = x - column, y - row
    upper = values[row, column] * (1 - right) + values[row, column + 1] * right
    lower = values[row + 1, column] * (1 - right) + values[row + 1, column + 1] * right
    return float(upper * (1 - down) + lower * down)


@compiled_loosely
def _ahead(guide: Map, x: float, y: float, heading: float) -> float:
    dx, dy = math.cos(heading), math.sin(heading)
    return _at(guide, x + 2 * dx, y + 2 * dy) + _at(guide, x + 4 * dx, y + 4 * dy) + _at(guide, x + 6 * dx, y + 6 * dy)


@compiled_loosely
def _follow(
    own: Map, guide: Map, taken: Values, x: float, y: float, heading: float, points: Points, start: int, first: int
) -> int:
    """Writes the way from a seed into `points`, from `start` on, and returns where it ends.

    `taken` holds, about each point so far, its index plus one. The line, which began at `first`, ends where it meets
    another or its own tail.
    """
    index = end = start
    while index < len(points) and index - end <= _LONGEST_GAP:
        best, best_turn = -1.0, 0.0
        for turn in _TURNS:
            score = _ahead(guide, x, y, heading + turn) * (1 - _TURN_COST * turn * turn)
            if score > best:
                best, best_turn = score, turn
        heading += 0.6 * best_turn
        dx, dy = math.cos(heading), math.sin(heading)
        x, y = x + STEP * dx, y + STEP * dy
        if not (_MARGIN + 1 < x < own.shape[1] - 2 - _MARGIN and _MARGIN + 1 < y < own.shape[0] - 2 - _MARGIN):
            break
        left, middle, right = _at(guide, x + dy, y - dx), _at(guide, x, y), _at(guide, x - dy, y + dx)
        shift = min(0.7, max(-0.7, (right - left) / (2 * max(2 * middle - left - right, 0.1))))
        x, y = x - shift * dy, y + shift * dx
        column, row = int(x + 0.5), int(y + 0.5)
        met = taken[row, column]
        if 0 < met <= first or (index > start + 3 and 0 < met <= max(start, index - 8)):
            break
        points[index, 0], points[index, 1] = x, y
        index += 1
        if _at(own, x, y) > _FAINTEST:
            end = index
            for near_row in range(row - 2, row + 3):
                for near_column in range(column - 2, column + 3):
                    taken[near_row, near_column] = taken[near_row, near_column] or index
    return end


@compiled_loosely
def _follow_all(own: Map, guide: Map, seeds: Values, taken: Values, points: Points, ends: Values) -> int:
    """Fills `points` with one line after another, and `ends` with where each ends. Returns their number."""
    count = 0
    for seed in seeds:
        row, column = divmod(seed, own.shape[1])
        start = ends[count]
        if taken[row, column] or start + _LEAST_POINTS > len(points):
            continue
        x, y = float(column), float(row)
        best, heading = -1.0, 0.0
        for twelfth in range(12):
            each = twelfth * math.pi / 12
            score = _ahead(guide, x, y, each) + _ahead(guide, x, y, each + math.pi)
            if score > best:
                best, heading = score, each
        middle = _follow(own, guide, taken, x, y, heading, points, start, start)
        for index in range((middle - start) // 2):  # reversed, so that the other way carries on from it
            for axis in range(2):
                first, last = start + index, middle - 1 - index
                points[first, axis], points[last, axis] = points[last, axis], points[first, axis]
        if middle > start:
            x, y = points[middle - 1, 0], points[middle - 1, 1]
        end = _follow(own, guide, taken, x, y, heading + math.pi, points, middle, start)
        if end - start >= _LEAST_POINTS:
            count += 1
            ends[count] = end
    return count
