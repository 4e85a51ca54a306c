"""Picture files as people save them."""

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps

from daemon.analysis.decoding.files import decode
from tests.support.photos import retina
from tests.support.variants import deep, saved

PHOTO = retina(240)[20:220].copy()
IMAGE = Image.fromarray(PHOTO)
GREY = PHOTO[..., 1].copy()
JPEG = saved(PHOTO, "JPEG", quality=95)


def by_opencv(extension, pixels):
    return cv2.imencode(extension, pixels[..., ::-1])[1].tobytes()


def cut_out():
    """White where it is transparent, as an editor leaves it."""
    lit = PHOTO.max(axis=2) > 5
    return np.dstack([np.where(lit[..., None], PHOTO, 255), lit * np.uint8(255)])


COLOUR_FILES = {
    "JPEG": JPEG,
    "progressive JPEG": saved(PHOTO, "JPEG", quality=95, progressive=True),
    "JPEG with restart markers": saved(PHOTO, "JPEG", quality=95, restart_marker_rows=1),
    "JPEG with a trailer": JPEG + b"camera's notes" * 50,
    "JPEG with a padded scan": JPEG[:-2] + bytes(300) + JPEG[-2:],
    "JPEG with stray header bytes": JPEG[:20] + b"\x00\x01\x02" + JPEG[20:],
    "JPEG with broken EXIF": saved(PHOTO, "JPEG", quality=95, exif=b"Exif\x00\x00nonsense"),
    "CMYK JPEG": saved(IMAGE.convert("CMYK"), "JPEG", quality=95),
    "PNG": saved(PHOTO, "PNG"),
    "opaque PNG": saved(IMAGE.convert("RGBA"), "PNG"),
    "cut-out PNG": saved(cut_out(), "PNG"),
    "palette PNG": saved(IMAGE.quantize(method=Image.Quantize.MEDIANCUT), "PNG"),
    "16-bit PNG": by_opencv(".png", deep(PHOTO)),
    "12 bits in a PNG": by_opencv(".png", deep(PHOTO, 12)),
    "TIFF": saved(PHOTO, "TIFF"),
    "LZW TIFF": saved(PHOTO, "TIFF", compression="tiff_lzw"),
    "JPEG in a TIFF": saved(PHOTO, "TIFF", compression="jpeg", quality=95),
    "CMYK TIFF": saved(IMAGE.convert("CMYK"), "TIFF"),
    "12 bits in a TIFF": by_opencv(".tif", deep(PHOTO, 12)),
    "TIFF with a thumbnail": saved(PHOTO, "TIFF", save_all=True, append_images=[IMAGE.reduce(4)]),
    "BMP": saved(PHOTO, "BMP"),
    "WebP": saved(PHOTO, "WEBP", lossless=True),
    "PPM": saved(PHOTO, "PPM"),
}
GREY_FILES = {
    "JPEG": saved(GREY, "JPEG", quality=95),
    "PNG with alpha": saved(Image.fromarray(GREY).convert("LA"), "PNG"),
    "16-bit PNG": saved(deep(GREY), "PNG"),
    "big-endian TIFF": saved(deep(GREY, 14).astype(">u2"), "TIFF"),
    "float TIFF": saved((GREY / 255).astype(np.float32), "TIFF"),
}


def assert_decodes_to(data, expected):
    decoded = decode(data)
    assert decoded.photo.size == expected.shape[1::-1]
    assert (decoded.photo.kind, decoded.photo.eye, decoded.frame) == (None, None, None)
    assert decoded.photo.pixels.shape == (*expected.shape[:2], 3)
    assert np.abs(decoded.photo.pixels - np.atleast_3d(expected).astype(int)).mean() < 2


@pytest.mark.parametrize("name", COLOUR_FILES)
def test_colour_files(name):
    assert_decodes_to(COLOUR_FILES[name], PHOTO)


@pytest.mark.parametrize("name", GREY_FILES)
def test_grey_files(name):
    assert_decodes_to(GREY_FILES[name], GREY)


@pytest.mark.parametrize("file_format", ["JPEG", "PNG", "TIFF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_picture_is_turned_as_a_viewer_shows_it(file_format, orientation):
    image = IMAGE.copy()
    image.getexif()[0x0112] = orientation
    options = {"quality": 95} if file_format == "JPEG" else {}
    data = saved(IMAGE.copy(), file_format, exif=image.getexif(), **options)
    assert_decodes_to(data, np.asarray(ImageOps.exif_transpose(image)))


def test_the_pages_of_a_tiff_are_a_run():
    pages = [Image.fromarray(GREY // 9), IMAGE.reduce(4), Image.fromarray(GREY), Image.fromarray(GREY // 3)]
    decoded = decode(saved(pages[0], "TIFF", save_all=True, append_images=pages[1:]))
    assert decoded.frame == 3
    assert np.array_equal(decoded.photo.pixels[..., 0], GREY)
