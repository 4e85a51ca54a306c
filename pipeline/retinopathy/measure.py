"""From a picture's evidence to its outlined and measured regions."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from pipeline import geometry
from pipeline.arcade import gradability
from pipeline.arrays import Affine, Map, Mask, Pixels, Points, Values
from pipeline.papers.region_growing import outline_as_published
from pipeline.results import Result, Retinopathy
from pipeline.retinopathy import evidence, screening
from pipeline.retinopathy.attention import SUSPECTED_FROM, attend, grade_of
from pipeline.retinopathy.growth import grow_regions
from pipeline.retinopathy.outlines import Ruler, outline
from pipeline.retinopathy.readability import NO_MACULA, Readability, check_macula
from pipeline.scene import Scene
from pipeline.terms import GrowthRule, Kind, Method, Options, Region, Status
from pipeline.vessels.frame import VesselMaps

_FIELD_WIDTHS_MM = {Kind.COLOUR: (5, 30), Kind.FA: (4, 30), Kind.OCTA: (1.5, 16)}
_DISC_RADIUS = 0.16  # in D; a little under the usual, so that no lesion at its edge is lost
_FAZ_REACH = 0.13  # in D: the furthest that an avascular zone is sought from the fovea on a dye angiogram


@dataclass(frozen=True, eq=False)
class Reading:
    """A working view, with what the network made of it."""

    scene: Scene
    kind: Kind
    view: Pixels
    to_view: Affine
    logits: Values

    def around(self, point: Points, radius_d: float) -> Mask:
        circle = np.zeros(self.view.shape[:2], np.uint8)
        radius = radius_d * self.scene.landmarks.distance * geometry.scale_of(self.to_view)
        cv2.circle(circle, np.rint(geometry.apply(self.to_view, point)).astype(int).tolist(), round(radius), 1, -1)
        return circle.view(bool)

    @property
    def has_landmarks(self) -> bool:
        return self.kind is not Kind.OCTA and gradability.check_landmarks(self.scene) is None

    def grow(self) -> tuple[dict[Region, Map], dict[Region, Mask]]:
        allowed = self.view[..., 0] > 0
        if self.has_landmarks:
            allowed &= ~self.around(self.scene.landmarks.disc, _DISC_RADIUS)
        maps = evidence.read_evidence(self.logits, self.kind)
        return maps, evidence.grow_on_evidence(maps, allowed)


def add_retinopathy(result: Result, reading: Reading, options: Options, vessels: Mask | None = None) -> Result:
    """`vessels`, in the view, keeps the published method off them."""
    scene, kind = reading.scene, reading.kind
    score = None
    if options.method is Method.REGION_GROWING:
        masks = _as_published(reading, options, vessels)
    else:
        maps, masks = reading.grow()
        if kind is Kind.OCTA:
            masks[Region.FAZ] = _surest_zone(masks[Region.FAZ], maps[Region.FAZ] * _centrality(masks[Region.FAZ]))
            if not masks[Region.FAZ].any():
                reason = (
                    "No whole foveal avascular zone was found: the scan misses the fovea, or its signal is too weak."
                )
                return replace(result, status=Status.UNGRADABLE, reason=reason)
        else:
            score = screening.score(kind, screening.features(maps, masks))
        if kind is Kind.FA and result.fovea is not None:
            masks[Region.FAZ] = _dark_zone(reading)
            masks[Region.NONPERFUSION] &= ~masks[Region.FAZ]
    field_area = scene.field.area_px * geometry.scale_of(scene.to_image) ** 2
    spacing = scene.spacing_mm(_FIELD_WIDTHS_MM[kind])
    fovea = result.fovea if gradability.fovea_found(scene) else None
    ruler = Ruler(scene.view_to_image(reading.to_view), scene.photo.size, field_area, spacing, result.disc, fovea)
    regions = {region: outline(region, mask, ruler) for region, mask in masks.items()}
    found = Retinopathy(None if score is None else score >= SUSPECTED_FROM, score, regions)
    if kind is Kind.COLOUR and score is not None:
        nearest = regions[Region.HARD_EXUDATE].fovea_distance_d
        maculopathy = None if fovea is None else bool(found.suspected and nearest is not None and nearest < 0.4)
        found = replace(found, grade=grade_of(score), maculopathy=maculopathy)
    return replace(result, retinopathy=found)


def add_attention(result: Result, scene: Scene | None = None, maps: VesselMaps | None = None) -> Result:
    """There is no `scene` for a picture that was refused at first sight, and `maps` are a colour photo's."""
    if result.status is Status.UNSUPPORTED:
        return result
    unreadable, quality = None if result.retinopathy else result.reason, None
    if scene and maps:
        readability = Readability.of(maps)
        unreadable, quality = unreadable or check_macula(scene, readability), readability.quality
    elif scene and result.kind is Kind.FA and not gradability.fovea_found(scene):
        unreadable = NO_MACULA
    if unreadable and result.retinopathy and not result.retinopathy.maculopathy:
        result = replace(result, retinopathy=replace(result.retinopathy, maculopathy=None))
    attention, reason = attend(result, unreadable)
    readable = not unreadable and result.kind is not Kind.OCTA
    return replace(result, attention=attention, attention_reason=reason, macula_readable=readable, quality=quality)


def _as_published(reading: Reading, options: Options, vessels: Mask | None) -> dict[Region, Mask]:
    anatomy = vessels
    if vessels is not None and reading.has_landmarks:
        anatomy = vessels | reading.around(reading.scene.landmarks.disc, 1.6 * _DISC_RADIUS)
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
