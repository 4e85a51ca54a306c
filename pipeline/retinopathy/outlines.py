"""Turns a class's mask, found at the working size, into outlines and measures on the image as it came."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from operator import attrgetter

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter1d

from pipeline import geometry
from pipeline.arrays import Affine, Mask, Pixels, Points
from pipeline.results import Lesions
from pipeline.terms import Region

_PERIMETER_SMOOTHING = 1.5  # working pixels: a staircase of pixels would add 5% to any perimeter


@dataclass(frozen=True, eq=False)
class Ruler:
    """What the measures need to know of the image."""

    to_image: Affine  # from the working view; it neither turns nor mirrors
    size: tuple[int, int]
    field_area_px: float
    spacing_mm: Points | None
    disc: Points | None
    fovea: Points | None


@dataclass(frozen=True, eq=False)
class Piece:
    """A region at the image's size, in its box."""

    left: int
    top: int
    right: int
    bottom: int
    mask: Mask

    def covers(self, x: int, y: int) -> bool:
        return self.left <= x < self.right and self.top <= y < self.bottom and self.mask[y - self.top, x - self.left]


def outline(region: Region, mask: Mask, ruler: Ruler) -> Lesions:
    pieces = _enlarge(mask, ruler)
    count, area, outlines = len(pieces), 0, tuple[Points, ...]()
    for corner, canvas in _joined(pieces):
        contours, _ = cv2.findContours(canvas, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE, offset=corner)
        area, outlines = area + cv2.countNonZero(canvas), (*outlines, *(each[:, 0] for each in contours))
    extras: dict[str, float] = {}
    if area and region is Region.FAZ:
        extras = _shape(max(outlines, key=cv2.contourArea), ruler)
    elif area:
        extras = _fovea_distance(pieces, outlines, ruler)
    area_mm2 = None if ruler.spacing_mm is None else float(area * ruler.spacing_mm.prod())
    return Lesions(outlines, count, area, area / ruler.field_area_px, area_mm2, **extras)


def _enlarge(mask: Mask, ruler: Ruler) -> list[Piece]:
    """Region by region, which costs far less than resampling a whole large image."""
    small = mask.view(np.uint8)
    contours, nesting = cv2.findContours(small, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    pieces = []
    for index, contour in enumerate(contours):
        if nesting[0, index, 3] >= 0:
            continue  # a hole
        x, y, width, height = cv2.boundingRect(contour)
        corners = geometry.apply(ruler.to_image, np.array([[x - 1, y - 1], [x + width, y + height]]))
        (left, top), (right, bottom) = np.ceil(corners).astype(int).clip(0, ruler.size).tolist()
        if right <= left or bottom <= top:
            continue
        piece = small[y : y + height, x : x + width] * np.uint8(255)
        placed = np.column_stack(
            [ruler.to_image[:, :2], geometry.apply(ruler.to_image, np.array([x, y])) - [left, top]]
        )
        enlarged = cv2.warpAffine(piece, placed, (right - left, bottom - top)) > 127
        if enlarged.any():
            pieces.append(Piece(left, top, right, bottom, enlarged))
    return pieces


def _joined(pieces: list[Piece]) -> Iterator[tuple[tuple[int, int], Pixels]]:
    """Small canvases, each with its corner, that together hold all the pieces and do not touch each other."""
    for band in _runs(pieces, attrgetter("top", "bottom")):
        for group in _runs(band, attrgetter("left", "right")):
            left, top = min(each.left for each in group), min(each.top for each in group)
            right, bottom = max(each.right for each in group), max(each.bottom for each in group)
            canvas = np.zeros((bottom - top, right - left), np.uint8)
            for each in group:
                canvas[each.top - top : each.bottom - top, each.left - left : each.right - left] |= each.mask
            yield (left, top), canvas


def _runs(pieces: list[Piece], span: Callable[[Piece], tuple[int, int]]) -> list[list[Piece]]:
    """Parted wherever their spans leave a gap."""
    runs: list[list[Piece]] = []
    reached = -1
    for piece in sorted(pieces, key=span):
        start, end = span(piece)
        if start > reached:
            runs.append([])
        runs[-1].append(piece)
        reached = max(reached, end)
    return runs


def _fovea_distance(pieces: list[Piece], outlines: tuple[Points, ...], ruler: Ruler) -> dict[str, float]:
    if ruler.disc is None or ruler.fovea is None:
        return {}
    x, y = np.rint(ruler.fovea).astype(int).clip(0, np.subtract(ruler.size, 1))
    is_covered = any(piece.covers(x, y) for piece in pieces)
    offsets = np.zeros((1, 2)) if is_covered else np.concatenate(outlines) - ruler.fovea
    distances = {"fovea_distance_d": float(np.hypot(*offsets.T).min() / np.linalg.norm(ruler.fovea - ruler.disc))}
    if ruler.spacing_mm is not None:
        distances["fovea_distance_mm"] = float(np.hypot(*(offsets * ruler.spacing_mm).T).min())
    return distances


def _shape(boundary: Points, ruler: Ruler) -> dict[str, float]:
    ring = geometry.resample(np.vstack([boundary, boundary[0]]).astype(float), 1)[:-1]
    ring = gaussian_filter1d(
        ring, _PERIMETER_SMOOTHING * max(1, geometry.scale_of(ruler.to_image)), axis=0, mode="wrap"
    )
    closed = np.vstack([ring, ring[0]])
    inner = float(geometry.arc_lengths(closed)[-1])
    perimeter = inner + np.pi  # the outline runs through the boundary pixels' centres, half a pixel inside the edge
    shape = {
        "perimeter_px": perimeter,
        "circularity": 4 * np.pi * cv2.contourArea(ring.astype(np.float32)) / (inner**2 + 1e-9),
    }
    if ruler.spacing_mm is not None:
        shape["perimeter_mm"] = float(
            geometry.arc_lengths(closed * ruler.spacing_mm)[-1] + np.pi * ruler.spacing_mm.mean()
        )
    return shape
