"""Whatever the encoding, the pipeline is given the same picture."""

import cv2
import numpy as np
import pytest
from pydicom import uid
from pydicom.encaps import encapsulate

from daemon.analysis.decoding.files import decode
from tests.support.photos import photo_file, retina
from tests.support.variants import (
    DCMTK_CONVERSIONS,
    OP16,
    VARIANTS,
    compressed,
    deep,
    jpeg2000,
    planes,
    saved,
    through_dcmtk,
    ybr,
)

PHOTO = retina(240)[20:220].copy()
PICTURES = {"with a border": PHOTO, "without a border": PHOTO[50:150, 60:200].copy()}
GREY = PHOTO[..., 1].copy()


def difference(data, expected):
    photo = decode(data).photo
    assert photo.size == expected.shape[1::-1]
    assert photo.pixels.dtype == np.uint8
    assert photo.pixels.flags.c_contiguous
    return np.abs(photo.pixels - np.atleast_3d(expected).astype(int)).mean()


@pytest.mark.parametrize("picture", PICTURES)
@pytest.mark.parametrize("variant", VARIANTS)
def test_every_variant_gives_the_same_picture(variant, picture):
    assert difference(VARIANTS[variant](PICTURES[picture]), PICTURES[picture]) < 2


@pytest.mark.parametrize("conversion", DCMTK_CONVERSIONS, ids=" ".join)
@pytest.mark.parametrize("source", ["colour", "colour 16", "grey", "grey 16"])
def test_what_dcmtk_writes_gives_the_same_picture(conversion, source, tmp_path):
    pixels = GREY if "grey" in source else PHOTO
    data = photo_file(deep(pixels), sop_class=OP16) if "16" in source else photo_file(pixels)
    if "+en" in conversion:
        data = photo_file(pixels)
    converted = through_dcmtk(data, tmp_path, *conversion)
    assert difference(converted, pixels) < (2.5 if {"+eb", "+ee", "+en"} & set(conversion) else 0.01)


def test_lossless_jpeg_that_holds_ybr(tmp_path):
    data = through_dcmtk(photo_file(ybr(PHOTO), PhotometricInterpretation="YBR_FULL"), tmp_path, "dcmcjpeg")
    assert difference(data, PHOTO) < 1


@pytest.mark.parametrize(
    "data",
    [
        photo_file(~GREY, PhotometricInterpretation="MONOCHROME1"),
        photo_file(4095 - deep(GREY, 12), sop_class=OP16, PhotometricInterpretation="MONOCHROME1", BitsStored=12),
        photo_file((deep(GREY, 12) - 2048).view(np.int16), sop_class=OP16, PixelRepresentation=1, BitsStored=12),
        photo_file(np.dstack([GREY] * 3), PlanarConfiguration=1),
        planes(np.dstack([GREY] * 3)),
        photo_file(ybr(np.dstack([GREY] * 3))),
        jpeg2000(deep(GREY), "MONOCHROME2", sop_class=OP16),
    ],
    ids=["inverted", "inverted 12", "signed", "not planar", "planar", "YBR labelled RGB", "JPEG 2000"],
)
def test_grey_pictures(data):
    assert difference(data, GREY) < 1


def test_a_pale_borderless_photo_with_red_and_blue_swapped_is_not_taken_for_ybr():
    swapped = PICTURES["without a border"][..., ::-1] * 0.8 + [40, 30, 10]
    assert difference(photo_file(swapped.astype(np.uint8)), swapped.astype(np.uint8)) == 0


@pytest.mark.parametrize("padding", [bytes(400), bytes(600), b"\xff" * 70_000, bytes(range(250)) * 4], ids=len)
@pytest.mark.parametrize("layout", ["interleaved", "planar", "grey"])
def test_surplus_padding_after_the_pixels_is_ignored(layout, padding):
    pixels = cv2.resize(GREY, (600, 200)) if layout == "grey" else PHOTO
    data = (pixels.transpose(2, 0, 1) if layout == "planar" else pixels).tobytes() + padding
    assert difference(photo_file(pixels, PixelData=data), pixels) == 0


@pytest.mark.parametrize("syntax", ["1.2.840.10008.1.2.4.53", "1.2.840.10008.1.2.4.55"])
def test_progressive_jpeg_under_its_own_syntax(syntax):
    stream = saved(PHOTO, "JPEG", quality=95, progressive=True)
    assert difference(compressed(PHOTO, [stream], uid.UID(syntax)), PHOTO) < 2


@pytest.mark.parametrize(("frames", "fragments"), [(1, 1), (1, 3), (2, 1)])
@pytest.mark.parametrize("table", [b"", b"\xfe\xff\x00\xe0\x04\0\0\0\x10\x27\0\0"], ids=["none", "wrong"])
def test_an_offset_table_that_is_not_needed_may_be_wrong(table, frames, fragments):
    right = encapsulate([saved(PHOTO, "JPEG", quality=95)] * frames, fragments, has_bot=False)
    data = photo_file(PHOTO, syntax=uid.JPEGBaseline8Bit, NumberOfFrames=frames, PixelData=table + right[8:])
    assert difference(data, PHOTO) < 2


def test_an_odd_number_of_bytes_is_padded():
    assert difference(photo_file(retina(101)), retina(101)) == 0


@pytest.mark.parametrize("picture", PICTURES)
@pytest.mark.parametrize("variant", ["explicit", "JPEG", "YBR"])
def test_swapped_red_and_blue_are_left_for_the_pipeline_to_refuse(variant, picture):
    swapped = PICTURES[picture][..., ::-1].copy()
    assert difference(VARIANTS[variant](swapped), swapped) < 2


@pytest.mark.parametrize("variant", ["explicit", "JPEG", "JPEG 2000"])
def test_a_large_picture_is_decoded_at_a_sufficient_size_only(variant):
    photo = decode(VARIANTS[variant](cv2.resize(PHOTO, (2601, 2402)))).photo
    assert photo.size == (2601, 2402)
    assert photo.pixels.shape in ((1201, 1300, 3), (1201, 1301, 3))
    assert np.abs(cv2.resize(photo.pixels, (240, 200)) - PHOTO.astype(int)).mean() < 2


def dye_run():
    """Dark, choroidal flush, filling, filled, a blink, fading."""
    filled = 255 - cv2.equalizeHist(GREY)
    flush = cv2.GaussianBlur(filled, (0, 0), 8)
    return [filled // 30, flush, filled // 2, filled, np.full_like(filled, 250), cv2.GaussianBlur(filled, (0, 0), 2)]


@pytest.mark.parametrize("encoding", ["native", "12 bits", "JPEG", "JPEG in fragments"])
def test_a_run_is_analysed_on_its_best_filled_frame(encoding):
    frames = dye_run()
    if encoding == "native":
        data = photo_file(GREY, NumberOfFrames=len(frames), PixelData=np.stack(frames).tobytes())
    elif encoding == "12 bits":
        data = photo_file(deep(GREY), NumberOfFrames=len(frames), PixelData=deep(np.stack(frames), 12).tobytes())
    else:
        streams = [saved(frame, "JPEG", quality=98) for frame in frames]
        data = compressed(GREY, streams, uid.JPEGBaseline8Bit, "MONOCHROME2", 1 if encoding == "JPEG" else 3)
    assert decode(data).frame == 4
    assert difference(data, frames[3]) < 2


def test_a_single_frame_is_not_named():
    assert decode(photo_file(PHOTO)).frame is None
