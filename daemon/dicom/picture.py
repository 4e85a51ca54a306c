"""What a header says about the kind of picture, its scale and its projection. Silence is left to the pixels."""

import re
from dataclasses import dataclass

from pydicom.dataset import Dataset

from daemon.dicom.header import EN_FACE_CLASS, WIDE_FIELD_CLASSES
from daemon.dicom.parsing import code_values, numbers, text
from pipeline.terms import Kind

_WIDEST_FIELD_DEG = 150  # infants' cameras reach 130; beyond lie the projected 200-degree views
_PIXEL_ASPECT_TOLERANCE = 0.02  # moves an angle by up to one degree


@dataclass(frozen=True)
class Mode:
    """A way of imaging, and the words and codes (SNOMED CT, then its older SRT form) by which devices name it."""

    name: str
    kind: Kind
    words: str = ""
    codes: str = ""


OUTER_EYE = Mode(
    "a picture of the outer eye",
    Kind.OTHER,
    "EXTERNAL ANTERIOR SLITLAMP SLIT CORNEA IRIS EYELID SCLERA CONJUNCTIVA",
    "409903006 R-1021B 397247004 A-2B201 28726007 T-AA200 80243003 T-AA810 41296002 T-AA500 18619003 T-AA110"
    " 29445007 T-AA860 31636006 T-AA050 78076003 T-AA700",
)
_INFRARED = Mode("an infrared picture", Kind.OTHER, "IR NIR INFRARED", "445169002 A-010DC 414497003 R-102BE")
_ICG = Mode("an indocyanine green angiogram", Kind.OTHER, "ICG ICGA INDOCYANINE", "7292004 C-B0156")
_FA = Mode("a fluorescein angiogram", Kind.FA, "FA FAG FFA IVFA FLUORESCEIN", "350086004 C-B02CC")
_COLOUR = Mode("a colour photo", Kind.COLOUR, "COLOR COLOUR")
_MULTICOLOUR = Mode("a multicolour laser scan", Kind.OTHER, "MCOLOR MULTICOLOR MULTICOLOUR")
_OCTA = Mode("an OCT angiogram", Kind.OCTA, "OCTA ANGIOPLEX ANGIOVUE", "128259 128265 128267 128269")
_OTHER_EN_FACE = Mode("an OCT en face picture that is no flow map of the inner retina", Kind.OTHER)
_UNNAMED_SCAN = Mode("a grey scanning-laser picture whose header names no fluorescein", Kind.OTHER)

# Where several match, the first holds: an angiogram is taken through filters that by themselves mean red-free.
_MODES = (
    OUTER_EYE,
    _MULTICOLOUR,
    _ICG,
    Mode("an autofluorescence picture", Kind.OTHER, "AF FAF BAF GAF IRAF FAFGREEN FAFBLUE AUTOFLUORESCENCE"),
    _OCTA,
    _FA,
    _COLOUR,
    _INFRARED,
    Mode("a red-free picture", Kind.OTHER, "REDFREE RF", "405739002 G-A132"),
    Mode("an infrared or single-colour reflectance picture", Kind.OTHER, "RED BLUE GREEN BR"),
)
_SCANNING_LASER = {"392001008", "A-00E8A"}
_OPTICS = (
    "LightPathFilterTypeStackCodeSequence",
    "ImagePathFilterTypeStackCodeSequence",
    "ChannelDescriptionCodeSequence",
)


def stated_mode(header: Dataset, coloured: bool) -> Mode | None:
    """The image's own words count first, then its codes, then the series' description.

    Filters and descriptions often cover a whole sitting, so they cannot make a `coloured` picture a grey kind.
    """
    if text(header, "SOPClassUID") == EN_FACE_CLASS:
        slab = code_values(header, "OphthalmicImageTypeCodeSequence")
        return (_OCTA if _by_codes(slab) is _OCTA else _OTHER_EN_FACE) if slab else None
    device = code_values(header, "AcquisitionDeviceTypeCodeSequence")
    if _by_codes(device | code_values(header, "AnatomicRegionSequence")):
        return OUTER_EYE
    if named := _by_words(text(header, "ImageType")):
        return named[0]
    described = _by_words(text(header, "SeriesDescription"))
    if coloured:
        return described[0] if described in ([OUTER_EYE], [_MULTICOLOUR], [_OCTA]) else None
    return (
        _by_codes(code_values(header, "ContrastBolusAgentSequence"))
        or next((mode for mode in described if mode is not _COLOUR), None)
        or _by_codes(set().union(*(code_values(header, keyword) for keyword in _OPTICS)))
        or (_UNNAMED_SCAN if device & _SCANNING_LASER else None)
    )


def projection_problem(header: Dataset) -> str | None:
    """Why neither angles nor one scale factor hold across this picture."""
    words = _words(f"{text(header, 'ImageType')} {text(header, 'SeriesDescription')} {text(header, 'Manufacturer')}")
    if words & {"MONTAGE", "MOSAIC", "PANORAMA"}:
        return "This is a montage: stitching distorts angles, so none is given."
    if (
        text(header, "SOPClassUID") in WIDE_FIELD_CLASSES
        or words & {"OPTOS", "OPTOMAP", "OPTOMAPPLUS"}
        or any(degrees > _WIDEST_FIELD_DEG for degrees in numbers(header, "HorizontalFieldOfView"))
    ):
        return "This is a wide-field projection: it distorts angles, so none is given."
    return None


def aspect_problem(header: Dataset) -> str | None:
    sides = _positive_pair(header, "PixelSpacing") or _positive_pair(header, "PixelAspectRatio")
    if sides and max(sides) / min(sides) > 1 + _PIXEL_ASPECT_TOLERANCE:
        return "The header says that the pixels are not square: that distorts angles, so none is given."
    return None


def pixel_spacing_mm(header: Dataset) -> tuple[float, float] | None:
    """(x, y) at the retina. The imager's and the scanner's spacings describe other planes, and are not used."""
    return None if projection_problem(header) else _positive_pair(header, "PixelSpacing")


def _positive_pair(header: Dataset, keyword: str) -> tuple[float, float] | None:
    values = numbers(header, keyword)
    return (values[1], values[0]) if len(values) == 2 and all(0 < each < 1e6 for each in values) else None


def _words(phrase: str) -> set[str]:
    joined = re.sub(r"\b(RED|MULTI|INFRA|AUTO|OCT)[- ](?=FREE|COLO|RED|FLUO|A\b|ANGIO)", r"\1", phrase.upper())
    return set(re.findall(r"[A-Z]+", re.sub(r"OCTANGIO\w*", "OCTA", joined)))


def _by_words(phrase: str) -> list[Mode]:
    words = _words(phrase)
    return [mode for mode in _MODES if words.intersection(mode.words.split())]


def _by_codes(codes: set[str]) -> Mode | None:
    return next((mode for mode in _MODES if codes.intersection(mode.codes.split())), None)
