"""From a picture's evidence to its outlined and measured regions, its grade, and the attention that it needs."""

from dataclasses import replace

import cv2
import numpy as np

from pipeline import geometry
from pipeline.arcade import gradability
from pipeline.arrays import Map, Mask
from pipeline.papers.region_growing import outline_as_published
from pipeline.results import Result, Retinopathy
from pipeline.retinopathy import grading
from pipeline.retinopathy.attention import SUSPECTED_FROM, attend, grade_of
from pipeline.retinopathy.growth import grow_regions
from pipeline.retinopathy.landmarks import DISC_DIAMETER_D
from pipeline.retinopathy.outlines import Ruler, outline
from pipeline.retinopathy.readability import Macula
from pipeline.retinopathy.reading import DISC_RADIUS, Grown, Reading
from pipeline.terms import GrowthRule, Kind, Method, Options, Region, Status

_FIELD_WIDTHS_MM = {Kind.COLOUR: (5, 30), Kind.FA: (4, 30), Kind.OCTA: (1.5, 16)}
_FAZ_REACH = 0.13  # in D: the furthest that an avascular zone is sought from the fovea on a dye angiogram


def add_retinopathy(
    result: Result, reading: Reading, macula: Macula, options: Options, vessels: Mask | None = None
) -> Result:
    """`vessels`, in the view, keeps the published method off them. That method only draws: the grade stays ours."""
    if macula.underexposed:
        return result
    scene, kind = reading.scene, reading.kind
    grown = reading.grow()
    found, masks = _graded(reading, grown, macula), grown.masks
    if options.method is Method.REGION_GROWING:
        masks = _as_published(reading, options, vessels)
    elif kind is Kind.OCTA:
        masks[Region.FAZ] = _surest_zone(masks[Region.FAZ], grown.evidence[Region.FAZ] * _centrality(masks[Region.FAZ]))
        if not masks[Region.FAZ].any():
            reason = "No whole foveal avascular zone was found: the scan misses the fovea, or its signal is too weak."
            return replace(result, status=Status.UNGRADABLE, reason=reason)
    elif kind is Kind.FA and result.fovea is not None:
        masks[Region.FAZ] = _dark_zone(reading)
        masks[Region.NONPERFUSION] &= ~masks[Region.FAZ]
    field_area = scene.field.area_px * geometry.scale_of(scene.to_image) ** 2
    spacing = scene.spacing_mm(_FIELD_WIDTHS_MM[kind])
    fovea = result.fovea if gradability.fovea_found(scene) else None
    ruler = Ruler(scene.view_to_image(reading.to_view), scene.photo.size, field_area, spacing, result.disc, fovea)
    regions = {region: outline(region, mask, ruler) for region, mask in masks.items()}
    return replace(result, retinopathy=replace(found, regions=regions))


def _graded(reading: Reading, grown: Grown, macula: Macula) -> Retinopathy:
    """Its regions are still to be measured."""
    scene = reading.scene
    if reading.kind is Kind.OCTA:
        return Retinopathy(None, None, {})
    if reading.kind is Kind.FA:
        score = grading.angiogram_score(grown.signs, grown.outlined)
        return Retinopathy(score >= SUSPECTED_FROM, score, {})
    assert scene.description is not None and macula.quality is not None
    score = grading.photo_score(grown.signs, scene.description, max(reading.view.shape), grown.outlined, macula.quality)
    suspected = score >= SUSPECTED_FROM
    exudates, fovea = grown.masks[Region.HARD_EXUDATE], scene.landmarks.fovea
    near = suspected and reading.has_landmarks and exudates[reading.around(fovea, DISC_DIAMETER_D)].any()
    return Retinopathy(suspected, score, {}, grade_of(score), True if near else None if macula.unreadable else False)


def add_attention(result: Result, macula: Macula | None = None) -> Result:
    """There is no `macula` for a picture that was refused at first sight."""
    if result.status is Status.UNSUPPORTED:
        return result
    unreadable = macula.unreadable if macula and (result.retinopathy or macula.underexposed) else result.reason
    attention, reason = attend(result, unreadable, small=bool(macula and macula.small))
    readable, quality = not unreadable and result.kind is not Kind.OCTA, macula.quality if macula else None
    return replace(result, attention=attention, attention_reason=reason, macula_readable=readable, quality=quality)


def _as_published(reading: Reading, options: Options, vessels: Mask | None) -> dict[Region, Mask]:
    anatomy = vessels
    if vessels is not None and reading.has_landmarks:
        anatomy = vessels | reading.around(reading.scene.landmarks.disc, 1.6 * DISC_RADIUS)
    to_view = geometry.invert(reading.scene.view_to_image(reading.to_view))
    seeds = geometry.apply(to_view, np.array(options.seeds)) if options.seeds else None
    field = reading.view[..., 0] > 0
    return outline_as_published(
        reading.view, reading.kind, field, rule=options.growth_rule, seeds=seeds, anatomy=anatomy
    )


def _centrality(scan: Mask) -> Map:
    """A scan is aimed at the fovea, and its dark artefacts lie anywhere."""
    rows, columns = (np.exp(-(np.linspace(-2.5, 2.5, side, dtype=np.float32) ** 2)) for side in scan.shape)
    return np.outer(rows, columns)


def _surest_zone(mask: Mask, values: Map) -> Mask:
    """An eye has one zone, without holes. One that the scan's edge cuts has no true area, and is left out."""
    contours, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    zones = [cv2.fillPoly(np.zeros(mask.shape, np.uint8), [contour], 1).view(bool) for contour in contours]
    whole = [zone for zone in zones if zone.sum() == zone[4:-4, 4:-4].sum()]
    return max(whole, key=lambda zone: float(values[zone].sum()), default=np.zeros_like(mask))


def _dark_zone(reading: Reading) -> Mask:
    """On a dye angiogram the zone is the dark patch at the fovea, grown until capillaries brighten it."""
    fovea = reading.scene.landmarks.fovea
    grey = cv2.GaussianBlur(reading.view[..., 1].astype(np.float32), (0, 0), 1.2)
    darkest, _, seed, _ = cv2.minMaxLoc(grey, reading.around(fovea, 0.04).view(np.uint8))
    surroundings = float(np.median(grey[reading.around(fovea, 0.3) & (reading.view[..., 0] > 0)]))
    tolerance = max(1.0, 0.2 * (surroundings - darkest))
    allowed = reading.around(fovea, _FAZ_REACH) & (reading.view[..., 0] > 0)
    grown = grow_regions(grey, np.array([seed]), GrowthRule.GREY_LEVELS, tolerance, allowed=allowed) > 0
    return _surest_zone(grown, grown)
