"""Finds the camera's field: the lit circle, often cut at top and bottom, inside a plain border."""

from dataclasses import dataclass

import cv2
import numpy as np

from pipeline import geometry
from pipeline.arrays import Affine, Mask, Pixels, Points

_SEARCH_SIDE = 320
_RIM = 0.008  # share of the diameter left out: the rim is blurred, and often carries a notch or a flare
_LEAST_STRETCH = 0.01
_PLAIN_STRETCH = 0.05
_MOST_STRETCH = 2.2
_ON_ELLIPSE, _ON_BITTEN_ELLIPSE, _NOTCH = 0.7, 0.45, 0.05  # shares of the lit edge


@dataclass(frozen=True)
class Field:
    """In the picture's own pixels. `outline` is convex."""

    centre: Points
    diameter: float
    outline: Points
    stretch: float | None = None  # the rim's height over its width, where enough of it is seen to tell

    @property
    def area_px(self) -> float:
        return float(cv2.contourArea(self.outline.astype(np.float32)))

    @property
    def is_round(self) -> bool:
        """As a camera's field is, even when cut at top and bottom. A scan fills its rectangle."""
        return bool(self.area_px < 0.92 * np.ptp(self.outline, axis=0).prod())

    def part(self, centre: Points, diameter: float) -> Field:
        """What a narrower camera would have shown of it."""
        narrow, whole = (cv2.convexHull(each.astype(np.float32)) for each in (_ring(centre, diameter), self.outline))
        area, shared = cv2.intersectConvexConvex(narrow, whole)
        return Field(centre, diameter, shared[:, 0].astype(np.float64)) if area > 0 else self

    def to_square(self, side: int) -> Affine:
        """The map onto a square picture that the field just fills."""
        return geometry.similarity(self.centre, np.full(2, (side - 1) / 2), side / self.diameter)

    def view(self, pixels: Pixels, affine: Affine, size: tuple[int, int]) -> Pixels:
        """The picture resampled, exactly zero outside the field and nowhere else."""
        from pipeline.resampling import resample  # the daemon reads fields too, and does not load numba

        inside = np.zeros(size[::-1], np.uint8)
        outline = self.centre + (self.outline - self.centre) * (1 - 2 * _RIM)
        cv2.fillConvexPoly(inside, np.rint(geometry.apply(affine, outline)).astype(np.int32), 1)
        return resample(pixels, affine, inside)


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
    curved = _curved_part(rim, low, high)
    enough = len(curved) >= 0.15 * len(rim)
    circle = _circle(curved, (high - low).max(), (0.85, 1.45)) if enough else None
    stretch = _stretch(curved, (high - low).max()) if enough else None
    if circle is None:
        centre, diameter = (low + high) / 2, float((high - low).max() + 1)
        outline = cv2.convexHull(rim.astype(np.float32))[:, 0]
    else:
        centre, diameter = circle
        outline = _ring(centre, diameter).clip(low, high)
    return Field(centre * step + step // 2, diameter * step, outline * step + step // 2, stretch)


def restore_aspect(pixels: Pixels) -> tuple[Pixels, Field]:
    """A camera's field is round. Where it is an ellipse, the picture was resized without its aspect: this undoes it."""
    field = find_field(pixels)
    if field.stretch is None or abs(np.log(field.stretch)) < _LEAST_STRETCH:
        return pixels, field
    width, height = geometry.size_of(pixels)
    size = (round(width * field.stretch), height) if field.stretch > 1 else (width, round(height / field.stretch))
    restored = cv2.resize(pixels, size, interpolation=cv2.INTER_LANCZOS4)  # the same on every processor
    return restored, find_field(restored)


def find_circle(lit: Mask) -> tuple[Points, float] | None:
    """Centre and diameter of a field of which the picture may show only a part."""
    rim = _rim(lit)
    curved = np.empty((0, 2)) if rim is None else _curved_part(rim, rim.min(0), rim.max(0))
    return _circle(curved, max(lit.shape), (0.5, 3)) if len(curved) > 40 else None


def _ring(centre: Points, diameter: float) -> Points:
    turns = np.linspace(0, 2 * np.pi, 180, endpoint=False)
    return np.asarray(centre + diameter / 2 * np.column_stack([np.cos(turns), np.sin(turns)]))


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
    bright = np.percentile(contrast[::4, ::4], 75)
    lit = (contrast > np.clip(0.12 * bright, 4, 14)).astype(np.uint8)
    brush = np.ones((2 * (max(small.shape[:2]) // 100) + 1,) * 2, np.uint8)
    solid = cv2.morphologyEx(lit, cv2.MORPH_OPEN, brush)
    if bright > 60 and cv2.countNonZero(solid) < 0.9 * cv2.countNonZero(lit):
        # An OCT angiogram is bright threads with black between them, right up to its edge.
        solid = cv2.morphologyEx(cv2.morphologyEx(lit, cv2.MORPH_CLOSE, brush), cv2.MORPH_OPEN, brush)
    return solid > 0


def _rim(lit: Mask) -> Points | None:
    contours, _ = cv2.findContours(lit.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    largest = max(contours, key=cv2.contourArea, default=None)
    if largest is None or cv2.contourArea(largest) < 0.04 * lit.size:
        return None
    return largest[:, 0].astype(np.float64)


def _curved_part(rim: Points, low: Points, high: Points) -> Points:
    return np.asarray(rim[((rim > low + 2) & (rim < high - 2)).all(axis=1)])


def _circle(curved: Points, extent: float, sizes: tuple[float, float]) -> tuple[Points, float] | None:
    """Centre and diameter of the circle that most of these points lie on, if it is `sizes` times `extent`."""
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
    if best.mean() < 0.35 or not sizes[0] < diameter / extent < sizes[1]:
        return None
    return fit[:2], diameter


def _stretch(curved: Points, extent: float) -> float | None:
    """Height over width of the upright ellipse that the rim lies on, all round and to a fraction of a pixel."""
    x, y = (curved[:: max(1, len(curved) // 300)] - curved.mean(axis=0)).T / extent
    terms, squares = np.column_stack([-y * y, x, y, np.ones_like(x)]), x * x

    def misses(fits: Points) -> Points:
        """Each point's distance outside each ellipse."""
        a, b, c = fits.T[:3, :, None]
        return np.asarray((squares - fits @ terms.T) / (np.hypot(2 * x - b, 2 * a * y - c) + 1e-9))

    fours = ((np.random.default_rng(0).random((80, 4)) + np.arange(4)) * len(x) / 4).astype(int)
    fours = fours[np.abs(np.linalg.det(terms[fours])) > 1e-6]
    if not len(fours):
        return None
    fits, tolerance = np.linalg.solve(terms[fours], squares[fours, None])[..., 0], max(0.002, 0.9 / extent)
    fit = fits[(np.abs(misses(fits)) < tolerance).sum(axis=1).argmax()]
    for _ in range(3):
        on_rim = np.abs(misses(fit[None])[0]) < tolerance
        fit = np.linalg.lstsq(terms[on_rim], squares[on_rim])[0]
    if not 1 / _MOST_STRETCH**2 < fit[0] < _MOST_STRETCH**2:
        return None
    quadrants = np.bincount((2 * (x > fit[1] / 2) + (2 * fit[0] * y > fit[2]))[on_rim], minlength=4) / len(x)
    # A shadow takes the lit edge inwards, but nothing larger than a camera's notch lies beyond the rim.
    bitten = on_rim.mean() > _ON_BITTEN_ELLIPSE and (misses(fit[None]) > 2 * tolerance).mean() < _NOTCH
    bitten &= not _LEAST_STRETCH < abs(np.log(fit[0])) / 2 < _PLAIN_STRETCH  # a short arc cannot prove a slight one
    is_rim = (on_rim.mean() > _ON_ELLIPSE or bitten) and np.sort(quadrants)[1] > 0.07
    return float(fit[0] ** -0.5) if is_rim else None
