"""Turns a class's mask, found at the working size, into outlines and measures on the image as it came."""

from dataclasses import dataclass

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


def outline(region: Region, mask: Mask, ruler: Ruler) -> Lesions:
    count, canvas = _enlarge(mask, ruler)
    outlines = (
        tuple(c[:, 0] for c in cv2.findContours(canvas, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]) if count else ()
    )
    area = cv2.countNonZero(canvas) if count else 0
    extras: dict[str, float] = {}
    if area and region is Region.FAZ:
        extras = _shape(max(outlines, key=cv2.contourArea), ruler)
    elif area:
        extras = _fovea_distance(canvas, outlines, ruler)
    area_mm2 = None if ruler.spacing_mm is None else float(area * ruler.spacing_mm.prod())
    return Lesions(outlines, count, area, area / ruler.field_area_px, area_mm2, **extras)


def _enlarge(mask: Mask, ruler: Ruler) -> tuple[int, Pixels]:
    """Region by region, which costs far less than resampling a whole large image."""
    canvas = np.zeros(ruler.size[::-1], np.uint8)
    small = mask.view(np.uint8)
    contours, nesting = cv2.findContours(small, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    count = 0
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
        canvas[top:bottom, left:right] |= enlarged
        count += bool(enlarged.any())
    return count, canvas


def _fovea_distance(canvas: Pixels, outlines: tuple[Points, ...], ruler: Ruler) -> dict[str, float]:
    if ruler.disc is None or ruler.fovea is None:
        return {}
    x, y = np.rint(ruler.fovea).astype(int).clip(0, np.subtract(ruler.size, 1))
    offsets = np.zeros((1, 2)) if canvas[y, x] else np.concatenate(outlines) - ruler.fovea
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
