"""JPEG 2000 streams."""

import struct
from io import BytesIO

import imagecodecs
import numpy as np
from PIL.Jpeg2KImagePlugin import Jpeg2KImageFile

from daemon.analysis.decoding.samples import reduction
from daemon.dicom import limits
from daemon.exceptions import BadFile
from pipeline.arrays import Values

_START = b"\xff\x4f\xff\x51"
_CODING_STYLE = b"\xff\x52"
_END = b"\xff\xd9"
_PLAIN_BYTES = b"\x07\x01\x01"  # a component of 8 unsigned bits, not subsampled


def decode(data: bytes, size: tuple[int, int]) -> tuple[Values, bool]:
    """Samples of a stream that must have this (width, height), and whether they were converted to RGB."""
    stream = data[data.index(_START) :]  # some devices wrap it in a JP2 file, against the standard
    right, bottom, left, top, components = struct.unpack_from(">4I16xH", stream, 8)
    limits.check_dimensions(right - left, bottom - top)
    if (right - left, bottom - top) != size or components not in (1, 3) or _END not in stream[-16:]:
        raise BadFile("The JPEG 2000 data are truncated or contradict the header. Export or send the picture again.")
    converted, levels = struct.unpack_from("8xBB", stream, stream.index(_CODING_STYLE, 42))
    if levels and reduction(*size) > 1 and stream.startswith(_PLAIN_BYTES * components, 42):
        # Leaving out the finest wavelet level saves most of the time; only Pillow offers that.
        image = Jpeg2KImageFile(BytesIO(stream))
        image.reduce = 1
        image.load()
        return np.asarray(image), bool(converted)
    return imagecodecs.jpeg2k_decode(stream), bool(converted)
