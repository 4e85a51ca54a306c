"""Picture files without a DICOM header, known by their content and turned as a viewer shows them."""

import warnings
from io import BytesIO

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError
from PIL.ImageFile import ImageFile

from daemon.analysis.decoding import jpeg
from daemon.analysis.decoding.frames import best_frame
from daemon.analysis.decoding.samples import to_bytes, to_rgb
from daemon.dicom import limits
from daemon.exceptions import BadFile
from pipeline.arrays import Pixels, Values
from pipeline.geometry import size_of

SIGNATURES = (jpeg.START, b"\x89PNG", b"II*\x00", b"MM\x00*", b"II+\x00", b"MM\x00+")
_FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP", "PPM")
_CMYK = 4
# For each EXIF orientation: whether to transpose, and then which axes to reverse.
_TURNS = {2: (0, (1,)), 3: (0, (0, 1)), 4: (0, (0,)), 5: (1, ()), 6: (1, (1,)), 7: (1, (0, 1)), 8: (1, (0,))}

warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # our own limit is lower


def decode_plain(data: bytes) -> tuple[Pixels, tuple[int, int], int | None]:
    """RGB pixels, the (width, height) of which they may be a reduction, and the page chosen from several."""
    stream = jpeg.inspect(data) if data.startswith(jpeg.START) else None
    image = _open(data)
    if stream:
        samples, _ = jpeg.decode(stream)  # also for CMYK: only this decoder notices missing data
        pixels = to_bytes(np.asarray(image.convert("RGB")) if stream.components == _CMYK else samples)
        transpose, reverse = _TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1), (0, ()))
        pixels = np.ascontiguousarray(np.flip(pixels.swapaxes(0, transpose), reverse))
        return _three_channels(pixels), stream.size[::-1] if transpose else stream.size, None

    samples, page = _best_page(image, data)
    return _three_channels(to_bytes(samples)), size_of(samples), page


def whole_samples(data: bytes) -> Values:
    """Grey or RGB at the file's own size, as uint8 or uint16."""
    samples, _ = _best_page(_open(data), data)
    if samples.dtype.kind == "u" and samples.itemsize <= 2:
        return samples
    scaled = np.nan_to_num(samples.astype(np.float32), posinf=0, neginf=0)
    scaled -= scaled.min(initial=0)
    is_whole = samples.dtype.kind != "f" and scaled.max() < 2**16
    return np.asarray(scaled if is_whole else scaled * (2**16 - 1) / (scaled.max() or 1), np.uint16)


def is_upright(data: bytes) -> bool:
    """Whether a viewer shows the pixels as they are stored."""
    return _open(data).getexif().get(ExifTags.Base.Orientation, 1) not in _TURNS


def _best_page(image: ImageFile, data: bytes) -> tuple[Values, int | None]:
    pages = _pages(image)
    page = pages[best_frame(len(pages), lambda index: _samples(image, data, pages[index]))]
    return _samples(image, data, page), page + 1 if len(pages) > 1 else None


def _open(data: bytes) -> ImageFile:
    try:
        image = Image.open(BytesIO(data), formats=_FORMATS)
    except Image.DecompressionBombError as error:
        raise BadFile(f"The picture is past the limit of {limits.MAX_PIXELS // 10**6} megapixels.") from error
    except UnidentifiedImageError as error:
        if data.startswith(SIGNATURES):
            raise
        raise BadFile("The file is not a DICOM, JPEG, PNG or TIFF picture.") from error
    limits.check_dimensions(*image.size)
    return image


def _pages(image: Image.Image) -> list[int]:
    """A TIFF's pages of full size; the others are thumbnails."""
    if image.format != "TIFF":
        return [0]
    size = image.size
    pages: list[int] = []
    for page in range(limits.MAX_FRAMES + 1):
        try:
            image.seek(page)
        except EOFError:
            return pages
        if image.size == size:
            pages.append(page)
    raise BadFile(f"The file has more than the limit of {limits.MAX_FRAMES} frames.")


def _samples(file: ImageFile, data: bytes, page: int) -> Values:
    file.seek(page)
    if file.mode == "RGB" and any(";16" in str(tile.args) for tile in file.tile):
        # Pillow would keep only the high bytes, which leaves little of a 12-bit sensor's picture.
        flags = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_ANYDEPTH
        return cv2.imdecodemulti(np.frombuffer(data, np.uint8), flags, range=(page, page + 1))[1][0]
    file.load()
    image = ImageOps.exif_transpose(file)
    if image.has_transparency_data and image.mode in ("RGBA", "LA", "P", "PA"):
        image = Image.alpha_composite(Image.new("RGBA", image.size, "black"), image.convert("RGBA"))
    return np.asarray(
        image if image.mode.startswith(("I", "F")) or image.mode in ("L", "RGB") else image.convert("RGB")
    )


def _three_channels(pixels: Pixels) -> Pixels:
    return to_rgb(pixels) if pixels.ndim == 2 else pixels
