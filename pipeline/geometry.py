"""Affine maps between pictures, and measures along polylines."""

import cv2
import numpy as np

from pipeline.arrays import Affine, Pixels, Points, Values


def apply(affine: Affine, points: Points) -> Points:
    return np.asarray(np.asarray(points, np.float64) @ affine[:, :2].T + affine[:, 2])


def invert(affine: Affine) -> Affine:
    return cv2.invertAffineTransform(affine)


def compose(second: Affine, first: Affine) -> Affine:
    return np.asarray(second @ np.vstack([first, [0, 0, 1]]))


def scale_of(affine: Affine) -> float:
    return float(np.sqrt(abs(affine[0, 0] * affine[1, 1] - affine[0, 1] * affine[1, 0])))


def resizing(old: tuple[int, int], new: tuple[int, int]) -> Affine:
    """The map that resizing a picture from one (width, height) to another applies."""
    x, y = new[0] / old[0], new[1] / old[1]
    return np.array([[x, 0, (x - 1) / 2], [0, y, (y - 1) / 2]])


def similarity(source: Points, target: Points, scale: float, turn: float = 0, mirror: bool = False) -> Affine:
    """Takes `source` to `target`: turns by `turn` radians about it, scales, then mirrors left to right."""
    cos, sin = np.cos(turn) * scale, np.sin(turn) * scale
    linear = np.array([[cos, -sin], [sin, cos]]) * [[-1 if mirror else 1], [1]]
    return np.column_stack([linear, np.asarray(target) - linear @ np.asarray(source)])


def size_of(pixels: Pixels) -> tuple[int, int]:
    return pixels.shape[1], pixels.shape[0]


def halve(pixels: Pixels) -> Pixels:
    rows, columns = pixels.shape[0] // 2, pixels.shape[1] // 2
    return cv2.resize(pixels[: 2 * rows, : 2 * columns], (columns, rows), interpolation=cv2.INTER_AREA)


DOUBLING = resizing((1, 1), (2, 2))


def reduce_for(pixels: Pixels, affine: Affine) -> tuple[Pixels, Affine]:
    """The picture, halved as often as this map needs against aliasing, and the map from that."""
    while scale_of(affine) < 0.55:
        pixels, affine = halve(pixels), compose(affine, DOUBLING)
    return pixels, affine


def warp(pixels: Pixels, affine: Affine, size: tuple[int, int]) -> Pixels:
    """Resamples to (width, height)."""
    return cv2.warpAffine(*reduce_for(pixels, affine), size, flags=cv2.INTER_LINEAR)


def arc_lengths(line: Points) -> Values:
    """The distance along a polyline to each of its points."""
    return np.concatenate([[0], np.cumsum(np.hypot(*np.diff(line, axis=0).T))])


def resample(line: Points, step: float) -> Points:
    """The same polyline with evenly spaced points, at most `step` apart."""
    along = arc_lengths(line)
    stops = np.linspace(0, along[-1], max(2, int(np.ceil(along[-1] / step)) + 1))
    return np.column_stack([np.interp(stops, along, line[:, 0]), np.interp(stops, along, line[:, 1])])
