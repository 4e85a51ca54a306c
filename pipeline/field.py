"""Finds the camera's field: the lit circle, often cut at top and bottom, inside a plain border."""

from dataclasses import dataclass

import cv2
import numpy as np

from pipeline import geometry
from pipeline.arrays import Affine, Mask, Pixels, Points

_SEARCH_SIDE = 320
_RIM = 0.008  # share of the diameter left out: the rim is blurred, and often carries a notch or a flare


@dataclass(frozen=True)
class Field:
    """In the picture's own pixels. `outline` is convex."""

    centre: Points
    diameter: float
    outline: Points

    @property
    def area_px(self) -> float:
        return float(cv2.contourArea(self.outline.astype(np.float32)))

    @property
    def is_round(self) -> bool:
        """As a camera's field is, even when cut at top and bottom. A scan fills its rectangle."""
        return bool(self.area_px < 0.92 * np.ptp(self.outline, axis=0).prod())

    def to_square(self, side: int) -> Affine:
        """The map onto a square picture that the field just fills."""
        return geometry.similarity(self.centre, np.full(2, (side - 1) / 2), side / self.diameter)

    def view(self, pixels: Pixels, affine: Affine, size: tuple[int, int]) -> Pixels:
        """The picture resampled, exactly zero outside the field and nowhere else."""
        inside = np.zeros(size[::-1], np.uint8)
        outline = self.centre + (self.outline - self.centre) * (1 - 2 * _RIM)
        cv2.fillConvexPoly(inside, np.rint(geometry.apply(affine, outline)).astype(np.int32), 1)
        return cv2.copyTo(cv2.max(geometry.warp(pixels, affine, size), (1, 1, 1, 0)), inside)


def find_field(pixels: Pixels) -> Field:
    """A picture with no border is all field."""
    step = max(1, max(pixels.shape[:2]) // (2 * _SEARCH_SIDE))
    sparse = np.ascontiguousarray(pixels[step // 2 :: step, step // 2 :: step])
    small = cv2.medianBlur(sparse, 3)
    rim = _rim(_lit(small))
    if rim is None:
        right, bottom = small.shape[1] - 1, small.shape[0] - 1
        rim = np.array([[0, 0], [right, 0], [right, bottom], [0, bottom]])
    low, high = rim.min(0), rim.max(0)
    circle = _circle(rim, low, high)
    if circle is None:
        centre, diameter = (low + high) / 2, float((high - low).max() + 1)
        outline = cv2.convexHull(rim.astype(np.float32))[:, 0]
    else:
        centre, diameter = circle
        turns = np.linspace(0, 2 * np.pi, 180, endpoint=False)
        outline = centre + diameter / 2 * np.column_stack([np.cos(turns), np.sin(turns)])
        outline = outline.clip(low, high)
    return Field(centre * step + step // 2, diameter * step, outline * step + step // 2)


def _lit(small: Pixels) -> Mask:
    """What differs from the border's colour, which is taken from the corners. Text is too thin to survive."""
    reach = max(1, min(small.shape[:2]) // 25)
    ends = (slice(None, reach), slice(-reach, None))
    corners = np.concatenate([small[rows, columns].reshape(-1, 3) for rows in ends for columns in ends])
    border = np.median(corners, axis=0)
    if np.ptp(border) > 20 or np.median(np.abs(corners - border)) > 4:
        border = np.zeros(3)  # coloured or textured corners belong to the picture
    red, green, blue = cv2.split(cv2.absdiff(small, np.append(border, 0.0)))
    contrast = cv2.max(cv2.max(red, green), blue)
    threshold = np.clip(0.12 * np.percentile(contrast[::4, ::4], 75), 4, 14)
    brush = np.ones((2 * (max(small.shape[:2]) // 100) + 1,) * 2, np.uint8)
    return cv2.morphologyEx((contrast > threshold).astype(np.uint8), cv2.MORPH_OPEN, brush) > 0


def _rim(lit: Mask) -> Points | None:
    contours, _ = cv2.findContours(lit.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    largest = max(contours, key=cv2.contourArea, default=None)
    if largest is None or cv2.contourArea(largest) < 0.04 * lit.size:
        return None
    return largest[:, 0].astype(np.float64)


def _circle(rim: Points, low: Points, high: Points) -> tuple[Points, float] | None:
    """Centre and diameter of the circle that most of the rim's curved part lies on, if there is one."""
    curved = rim[((rim > low + 2) & (rim < high - 2)).all(axis=1)]
    extent = (high - low).max()
    if len(curved) < 0.15 * len(rim):
        return None
    curved = curved[:: max(1, len(curved) // 200)]
    terms = np.column_stack([2 * curved, np.ones(len(curved))])
    squares = (curved**2).sum(axis=1)
    triples = np.random.default_rng(0).integers(len(curved), size=(60, 3))
    triples = triples[np.abs(np.linalg.det(terms[triples])) > 1]
    if not len(triples):
        return None
    circles = np.linalg.solve(terms[triples], squares[triples, None])[..., 0]
    radii = np.sqrt(circles[:, 2] + (circles[:, :2] ** 2).sum(axis=1))
    on_circle = np.abs(np.linalg.norm(curved - circles[:, None, :2], axis=2) - radii[:, None]) < 0.006 * extent
    best = on_circle[on_circle.sum(axis=1).argmax()]
    fit = np.linalg.lstsq(terms[best], squares[best])[0]
    diameter = 2 * float(np.sqrt(fit[2] + fit[:2] @ fit[:2]))
    if best.mean() < 0.35 or not 0.85 * extent < diameter < 1.45 * extent:
        return None
    return fit[:2], diameter
