"""Headers as real devices write them."""

import numpy as np
import pytest
from pydicom import uid

from daemon.analysis.decoding.files import decode
from daemon.dicom.header import EN_FACE_CLASS, WIDE_FIELD_CLASSES
from tests.support.photos import code_item, photo_file, retina

pytestmark = pytest.mark.filterwarnings("ignore:Invalid value")

COLOUR = retina(64)
GREY = COLOUR[..., 1].copy()
IN_GREEN = np.dstack([GREY // 3, GREY, GREY // 3])
LASER = {"AcquisitionDeviceTypeCodeSequence": [code_item("A-00E8A", "SRT")]}
FLUORESCEIN = {"ContrastBolusAgentSequence": [code_item("350086004")]}
BLUE_FILTER = {"LightPathFilterTypeStackCodeSequence": [code_item("445084008")]}


def typed(*values):
    return {"ImageType": ["ORIGINAL", "PRIMARY", *values]}


def series(description):
    return {"SeriesDescription": description}


def en_face(code):
    return {"sop_class": EN_FACE_CLASS, "OphthalmicImageTypeCodeSequence": [code_item(code, "DCM")]}


def decoded(pixels, attributes):
    return decode(photo_file(pixels, **attributes))


@pytest.mark.parametrize(
    ("pixels", "attributes", "kind"),
    [
        (COLOUR, {}, None),
        (GREY, {}, None),
        (COLOUR, typed("", "COLOR"), "colour"),
        (COLOUR, typed("3D Wide") | series("Fundus"), None),
        (COLOUR, {"ImageType": ["DERIVED", "PRIMARY", "CORRECTED", "COLOR", "UWF"]}, "colour"),
        (COLOUR, series("Color + FA + IR") | FLUORESCEIN, None),
        (COLOUR, series("First fair fundus") | LASER, None),
        (COLOUR, {"HorizontalFieldOfView": 130}, None),
        (GREY, typed("", "FA"), "fa"),
        (GREY, typed("", "FAG"), "fa"),
        (GREY, FLUORESCEIN | BLUE_FILTER, "fa"),
        (GREY, series("Single FA 30° ART") | LASER, "fa"),
        (GREY, typed("", "FA") | series("FA&ICGA") | LASER, "fa"),
        (IN_GREEN, FLUORESCEIN, "fa"),
        (COLOUR, series("Color and red-free"), None),
        (GREY, en_face("128265"), "octa"),
        (GREY, en_face("128269"), "octa"),
        (GREY, series("OCT-A superficial"), "octa"),
    ],
)
def test_a_kind_is_given_only_where_the_header_says_so(pixels, attributes, kind):
    found = decoded(pixels, attributes)
    assert (found.photo.kind, found.refusal, found.photo.distortion) == (kind, None, None)


@pytest.mark.parametrize(
    ("pixels", "attributes", "words"),
    [
        (GREY, typed("", "RED") | LASER, "infrared"),
        (GREY, series("Volume IR") | LASER, "an infrared picture"),
        (GREY, typed("", "BLUE") | series("Single BR 30° ART"), "reflectance"),
        (GREY, typed("", "INFRARED"), "infrared"),
        (GREY, {"ImagePathFilterTypeStackCodeSequence": [code_item("445169002")]}, "infrared"),
        (GREY, {"ChannelDescriptionCodeSequence": [code_item("405739002")]}, "red-free"),
        (GREY, typed("", "REDFREE"), "red-free"),
        (GREY, series("Red-free"), "red-free"),
        (IN_GREEN, series("Red Free"), "red-free"),
        (IN_GREEN, {"ChannelDescriptionCodeSequence": [code_item("405739002")]}, "red-free"),
        (GREY, typed("", "FAFGREEN"), "autofluorescence"),
        (GREY, typed("", "OPTOMAPPLUS AF"), "autofluorescence"),
        (GREY, series("BAF 30° ART") | LASER, "autofluorescence"),
        (COLOUR, typed("", "AUTOFLUORESCENCE"), "autofluorescence"),
        (GREY, typed("", "ICG"), "indocyanine"),
        (GREY, series("FA&ICGA"), "indocyanine"),
        (GREY, {"ContrastBolusAgentSequence": [code_item("C-B0156", "SRT")]}, "indocyanine"),
        (GREY, LASER, "scanning-laser"),
        (COLOUR, series("MColor 30°") | LASER, "multicolour"),
        (GREY, {"AcquisitionDeviceTypeCodeSequence": [code_item("R-1021B", "SRT")]}, "outer eye"),
        (COLOUR, typed("", "COLOR") | {"AcquisitionDeviceTypeCodeSequence": [code_item("397247004")]}, "outer eye"),
        (COLOUR, {"AnatomicRegionSequence": [code_item("28726007")]}, "outer eye"),
        (COLOUR, {"AnatomicRegionSequence": [code_item("SRT", "T-AA200")]}, "outer eye"),
        (COLOUR, series("External eye"), "outer eye"),
        (GREY, en_face("128266"), "no flow map"),
        (GREY, en_face("128273"), "no flow map"),
    ],
)
def test_other_kinds_are_refused_by_name(pixels, attributes, words):
    assert words in decoded(pixels, attributes).refusal


@pytest.mark.parametrize(
    ("attributes", "words"),
    [
        ({"ImageType": ["DERIVED", "PRIMARY", "MONTAGE", "COLOR", "UWF"]}, "montage"),
        (series("Mosaic"), "montage"),
        *(({"sop_class": sop_class}, "wide-field") for sop_class in WIDE_FIELD_CLASSES),
        (typed("", "OPTOMAPPLUS RG"), "wide-field"),
        ({"Manufacturer": "OPTOS", "sop_class": uid.SecondaryCaptureImageStorage}, "wide-field"),
        ({"HorizontalFieldOfView": 200}, "wide-field"),
    ],
)
def test_a_projection_gives_neither_angle_nor_scale(attributes, words):
    photo = decoded(COLOUR, attributes | {"PixelSpacing": [0.0104, 0.0104]}).photo
    assert words in photo.distortion
    assert photo.pixel_spacing_mm is None


@pytest.mark.parametrize(
    ("attributes", "spacing", "distorted"),
    [
        ({"PixelSpacing": [0.0101, 0.01]}, (0.01, 0.0101), False),
        ({"PixelSpacing": [0.012, 0.01]}, (0.01, 0.012), True),
        ({"PixelAspectRatio": [4, 3]}, None, True),
        ({"PixelSpacing": [0, 0]}, None, False),
        ({"PixelSpacing": "", "ImagerPixelSpacing": [0.005, 0.005]}, None, False),
    ],
)
def test_pixel_spacing(attributes, spacing, distorted):
    photo = decoded(COLOUR, attributes).photo
    assert (photo.pixel_spacing_mm, photo.distortion is not None) == (spacing, distorted)
