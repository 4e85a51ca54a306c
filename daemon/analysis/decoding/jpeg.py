"""JPEG, lossless JPEG and JPEG-LS streams. Decoders paint over missing data, so wholeness is checked here."""

import re
import struct
from dataclasses import dataclass

import imagecodecs
import numpy as np
import simplejpeg

from daemon.analysis.decoding.samples import reduction
from daemon.dicom import limits
from daemon.exceptions import BadFile
from pipeline.arrays import Values

START = b"\xff\xd8"
DAMAGED = "The JPEG data are truncated or damaged. Export or send the picture again."

_END = b"\xff\xd9"
_MARKER = re.compile(rb"\xff([^\x00\x01\xd0-\xd8\xff])")
_LOSSLESS, _LS, _SCAN, _JFIF, _ADOBE = 0xC3, 0xF7, 0xDA, 0xE0, 0xEE
_FRAME_MARKERS = (0xC0, 0xC1, 0xC2, _LOSSLESS, 0xC9, 0xCA, _LS)
_NO_CONVERSION = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00\x00"
_HARMLESS = re.compile(
    r"Invalid SOS parameters|unknown JFIF revision|Unknown Adobe|bad ICC|subsampling"
    r"|extraneous bytes before marker 0x(?!d[0-79])"
)
_STRAY_BYTES = 4
_SURPLUS = re.compile(r"(\d+) extraneous bytes before marker 0xd9")


@dataclass(frozen=True)
class Stream:
    data: bytes
    process: int  # the frame's marker
    bits: int
    size: tuple[int, int]
    components: int
    names_colours: bool  # the stream itself says whether it holds RGB or YCbCr
    scan: int  # where the coded pixels begin


def inspect(data: bytes) -> Stream:
    """Reads the markers, and refuses a stream that is too large or has no end."""
    position, frame, process, marked = 2, b"", 0, False
    while (marker := _MARKER.search(data, position)) and (code := marker[1][0]) != _SCAN:
        position = marker.end() + int.from_bytes(data[marker.end() : marker.end() + 2])
        segment = data[marker.end() + 2 : position]
        if code in _FRAME_MARKERS and not frame:
            frame, process = segment, code
        marked |= (code, segment[:4]) in ((_JFIF, b"JFIF"), (_ADOBE, b"Adob"))
    if len(frame) < 9:
        raise BadFile(DAMAGED)
    bits, height, width, components = struct.unpack_from(">BHHB", frame)
    limits.check_dimensions(width, height)
    if data.rfind(_END, position) < 0 or components > 4:
        raise BadFile(DAMAGED)
    subsampled = len(set(frame[7::3])) > 1
    return Stream(
        data, process, bits, (width, height), components, marked or subsampled or frame[6::3] == b"RGB", position
    )


def decode(stream: Stream, keep_colours: bool = False) -> tuple[Values, bool]:
    """Samples, reduced where that is free, and whether they were converted to RGB.

    With `keep_colours`, a stream that does not name its colour space is left in it: DICOM names it outside.
    """
    if stream.process == _LS:
        return imagecodecs.jpegls_decode(stream.data), False
    convert = stream.process != _LOSSLESS and (stream.names_colours or not keep_colours)
    if stream.process != _LOSSLESS and stream.bits == 8:
        return _decode_lossy(stream, convert), convert
    space = "RGB" if stream.components == 3 and not convert else None
    samples = imagecodecs.jpeg8_decode(stream.data, colorspace=space, outcolorspace=space)
    filler = 1 << (stream.bits - 1)
    if np.all(samples[-1] == filler) and not np.all(samples[0] == filler):
        raise BadFile(DAMAGED)
    return samples, convert


def _decode_lossy(stream: Stream, convert: bool) -> Values:
    data = stream.data if convert else START + _NO_CONVERSION + stream.data[2:]
    width, height = (-(-side // reduction(*stream.size)) for side in stream.size)
    try:
        return np.asarray(simplejpeg.decode_jpeg(data, min_width=width, min_height=height))
    except ValueError as error:
        if not _is_harmless(str(error), stream):
            raise BadFile(DAMAGED) from error
    return np.asarray(imagecodecs.jpeg8_decode(data, outcolorspace="RGB"))


def _is_harmless(warning: str, stream: Stream) -> bool:
    """Cameras bend the syntax and pad the scan. Other surplus means that the decoder lost its place."""
    if surplus := _SURPLUS.search(warning):
        count, end = int(surplus[1]), stream.data.index(_END, stream.scan)
        return count <= _STRAY_BYTES or len(set(stream.data[end - count : end])) == 1
    return bool(_HARMLESS.search(warning))
