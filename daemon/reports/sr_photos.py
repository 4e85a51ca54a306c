"""Each photo's measurement groups in the SR.

OHIF loads nothing if one group under Imaging Measurements has no coordinates. So each has some, and a class of which
nothing was found goes inside its photo's Image group.
"""

from collections.abc import Iterator

import cv2
import numpy as np
from pydicom.sr.coding import Code

from daemon import measures
from daemon.dicom.nested import Item
from daemon.reports import codes, wording
from daemon.reports.codes import private
from daemon.reports.objects import ReportedPhoto
from daemon.reports.sr_items import answers, coded, group, image, number, numbers, shape, with_template, words
from pipeline.arrays import Points
from pipeline.results import Lesions
from pipeline.terms import Region, Status, Vein

_PHOTO = private("photo", "Photo")
_REASON = private("reason", "Reason")


def groups(photo: ReportedPhoto) -> Iterator[Item]:
    result = photo.analysis.result
    if result.openness or result.single_vein:
        yield _measurements(photo, codes.ARCADE.meaning, list(_arcade(photo)), codes.ARCADE)
    for region, lesions in wording.found_regions(result).items():
        yield _measurements(
            photo, measures.REGION_NAMES[region], _lesions(photo, region, lesions), codes.REGIONS[region]
        )
    yield image_group(photo)


def image_group(photo: ReportedPhoto) -> Item:
    """What holds for the picture as a whole, which is therefore its region."""
    content = [words(_PHOTO, wording.photo_title(photo)), *_about_image(photo)]
    if (size := photo.analysis.result.size) is None:
        return group(photo, "Image", [*content, _source(photo)])
    corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1], [0, 0]]) * size - 0.5
    region = shape(photo, codes.IMAGE_REGION, corners) | {"RelationshipType": "CONTAINS"}
    return with_template(group(photo, "Image", [region, *content]), "1410")


def _measurements(photo: ReportedPhoto, name: str, content: list[Item], finding: Code) -> Item:
    content = [words(_PHOTO, wording.photo_title(photo)), *content, _source(photo)]
    return with_template(group(photo, name, content, finding), "1501")


def _source(photo: ReportedPhoto) -> Item:
    return image(codes.SOURCE, photo.reference, photo.analysis.frame)


def _arcade(photo: ReportedPhoto) -> Iterator[Item]:
    result = photo.analysis.result
    arcade, openness, disc, fovea = result.arcade, result.openness, result.disc, result.fovea
    assert disc is not None and fovea is not None
    halves = dict(zip(Vein, measures.OPENNESS[1:3], strict=True))
    if openness and arcade:
        legs = np.array([arcade.superior_crossing, disc, arcade.inferior_crossing])
        yield number(measures.ANGLE, openness.angle_deg, shape(photo, codes.ANGLE, legs))
        for vein, half in halves.items():
            yield number(half, getattr(openness, half.key), shape(photo, codes.VEINS[vein], getattr(arcade, vein)))
        yield from numbers(measures.OPENNESS[3:], openness)
    elif single := result.single_vein:
        yield number(halves[single.vein], single.angle_deg, shape(photo, codes.VEINS[single.vein], single.line))
    landmarks = shape(photo, codes.DISC, disc), shape(photo, codes.FOVEA, fovea)
    yield number(measures.DISC_FOVEA, float(np.linalg.norm(fovea - disc)), *landmarks)
    yield from answers(result, fovea_estimated=private("fovea_estimated", "Fovea estimated"))


def _lesions(photo: ReportedPhoto, region: Region, lesions: Lesions) -> list[Item]:
    count, *others = measures.LESION_MEASURES
    where = shape(photo, codes.REGIONS[region], _centres(lesions), joined=False)
    label = words(codes.COMMENT, measures.REGION_NAMES[region])  # OHIF heads the numbers with it
    return [label, number(count, lesions.count, where), *numbers(others, lesions)]


def _centres(lesions: Lesions) -> Points:
    """A hole's outline runs the other way round."""
    outer = [outline for outline in lesions.outlines if cv2.contourArea(outline, oriented=True) <= 0]
    return np.array([(outline.min(0) + outline.max(0)) / 2 for outline in outer or lesions.outlines])


def _about_image(photo: ReportedPhoto) -> Iterator[Item]:
    result = photo.analysis.result
    if photo.misfiled:
        yield words(private("misfiled", "Misfiled"), photo.misfiled)
    if photo.unfiled:
        yield words(private("unfiled", "Not filed"), photo.unfiled)
    yield coded(private("status", "Status"), private(result.status.value, result.status.capitalize()))
    if result.kind:
        yield coded(private("kind", "Kind of picture"), private(result.kind.value, measures.KIND_NAMES[result.kind]))
    if result.status is Status.FAILED:
        yield coded(codes.QUALITY, codes.UNUSABLE)
    if result.reason:
        yield words(_REASON, result.reason)
    for caveat in wording.trace_caveats(result, photo):
        yield words(codes.COMMENT, caveat)
    if photo.analysis.frame:
        yield words(private("frame", "Frame analysed"), f"Frame {photo.analysis.frame}")
    yield from findings(result, result.retinopathy)
    yield from numbers(measures.VESSEL_MEASURES, result.vessels)
    for region, lesions in result.retinopathy.regions.items() if result.retinopathy else ():
        if not lesions.area_px:
            zeros = numbers(measures.LESION_MEASURES[:2], lesions)
            yield group(photo, measures.REGION_NAMES[region], zeros, codes.REGIONS[region])


def findings(prompt: wording.Prompt, retinopathy: object | None) -> Iterator[Item]:
    """Of a photo, or of an eye."""
    if prompt.attention:
        yield coded(private("attention", "Attention"), private(prompt.attention, wording.attention(prompt)))
    if prompt.attention_reason:
        yield words(private("attention_reason", "Reason for attention"), prompt.attention_reason)
    if retinopathy:
        yield from numbers([measures.GRADE, measures.SCORE], retinopathy)
        yield from answers(
            retinopathy,
            maculopathy=private("maculopathy", "Maculopathy"),
            suspected=private("suspected", "Prompt for review"),
        )
