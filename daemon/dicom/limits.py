"""Limits on one file, set well above what cameras write and checked before any pixel is decoded."""

from daemon.exceptions import BadFile

MAX_FILE_BYTES = 2**30
MAX_HEADER_BYTES = 4 * 2**20  # up to the description of the pixels; private data beyond that do not count
MAX_INFLATED_BYTES = 2**28  # of a deflated file
MAX_HEADER_PARTS = 30_000  # elements, items and values; each costs time and memory, however small it is
MAX_PIXELS = 80_000_000  # in one frame
MAX_FRAMES = 1000


def check_file_size(length: int) -> None:
    if length > MAX_FILE_BYTES:
        raise BadFile(f"The file is larger than the limit of {MAX_FILE_BYTES >> 20} MiB.")


def check_dimensions(width: int, height: int, frames: int = 1) -> None:
    if min(width, height, frames) < 1:
        raise BadFile("The picture has no pixels.")
    if width * height > MAX_PIXELS:
        raise BadFile(f"The picture has {width} x {height} pixels; the limit is {MAX_PIXELS // 10**6} megapixels.")
    if frames > MAX_FRAMES:
        raise BadFile(f"The file has {frames} frames; the limit is {MAX_FRAMES}.")
