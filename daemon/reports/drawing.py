"""Draws the arcade and the lesions on a picture."""

from collections.abc import Sequence

import cv2
import numpy as np
import simplejpeg
from PIL import ImageColor

from daemon.analysis.result import Analysis
from daemon.measures import REGION_COLOURS, VEIN_COLOUR
from pipeline import geometry
from pipeline.arrays import Affine, Pixels, Points
from pipeline.results import Result

_FRACTION_BITS = 4
_TINY = 6  # a region narrower than this many pixels is drawn as a ring of that width, or nobody would see it
_WHITE, _SHADOW = "#ffffff", "#10141a"
_RING = np.exp(2j * np.pi * np.linspace(0, 1, 17)).view(np.float64).reshape(-1, 2)


def with_findings(analysis: Analysis, side: int) -> tuple[Pixels, Points | None]:
    """The preview at this many pixels on its longer side, drawn on; and where the angle's label belongs."""
    whole = simplejpeg.decode_jpeg_header(analysis.preview)[:2]
    least = [min(length, length * side // max(whole)) for length in whole]  # the decoder reduces by eighths for free
    pixels = simplejpeg.decode_jpeg(analysis.preview, min_width=least[1], min_height=least[0])
    if (scale := side / max(pixels.shape[:2])) != 1:
        method = cv2.INTER_CUBIC if scale > 1 else cv2.INTER_AREA
        size = [max(1, round(length * scale)) for length in geometry.size_of(pixels)]
        pixels = cv2.resize(pixels, size, interpolation=method)
    return pixels, _draw_findings(pixels, analysis.result) if analysis.result.size else None


def _draw_findings(picture: Pixels, result: Result) -> Points | None:
    """Veins that gave no angle are not shown."""
    assert result.size
    to_picture = geometry.resizing(result.size, geometry.size_of(picture))
    for region, lesions in result.retinopathy.regions.items() if result.retinopathy else ():
        outlines = [geometry.apply(to_picture, outline) for outline in lesions.outlines]
        visible = [
            each if np.ptp(each, axis=0).max() > _TINY else each.mean(0) + _TINY / 2 * _RING for each in outlines
        ]
        _lines(picture, visible, REGION_COLOURS[region], 1, closed=True)
    if result.single_vein:
        _shadowed(picture, [geometry.apply(to_picture, result.single_vein.line)], VEIN_COLOUR, 2)
    return _draw_arcade(picture, result, to_picture) if result.openness else None


def _draw_arcade(picture: Pixels, result: Result, to_picture: Affine) -> Points:
    arcade = result.arcade
    assert arcade and result.disc is not None and result.fovea is not None
    marks = np.array([result.disc, result.fovea, arcade.superior_crossing, arcade.inferior_crossing])
    disc, fovea, upper, lower = geometry.apply(to_picture, marks)
    veins = [geometry.apply(to_picture, vein) for vein in (arcade.superior, arcade.inferior)]
    _shadowed(picture, veins, VEIN_COLOUR, 2)

    axis = complex(*(fovea - disc))
    first, last = (np.angle(complex(*(end - disc)) / axis) for end in (upper, lower))
    bearings = np.linspace(first, last, 48)
    arc = disc + (0.27 * axis * np.exp(1j * bearings)).view(np.float64).reshape(-1, 2)
    cross = [fovea + np.array([[-9, 0], [9, 0]]), fovea + np.array([[0, -9], [0, 9]])]
    dots = [centre + 5 * _RING for centre in (disc, upper, lower)]
    _shadowed(picture, [np.array([upper, disc, lower]), arc, *dots], _WHITE, 1)
    _shadowed(picture, [fovea + 9 * _RING] if result.fovea_estimated else cross, _WHITE, 1)
    return np.asarray(disc + 0.47 * (fovea - disc))


def _shadowed(picture: Pixels, lines: Sequence[Points], colour: str, width: int) -> None:
    """A dark edge keeps a line legible on the bright disc."""
    _lines(picture, lines, _SHADOW, width + 2)
    _lines(picture, lines, colour, width)


def _lines(picture: Pixels, lines: Sequence[Points], colour: str, width: int, closed: bool = False) -> None:
    fixed = [np.rint(line * 2**_FRACTION_BITS).astype(np.int32) for line in lines]
    cv2.polylines(picture, fixed, closed, ImageColor.getrgb(colour), width, cv2.LINE_AA, _FRACTION_BITS)
