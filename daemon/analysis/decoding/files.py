"""One file of any accepted kind, decoded once."""

from dataclasses import dataclass

import cv2
from pydicom.uid import MediaStorageDirectoryStorage

from daemon.analysis.decoding.dicom_pixels import DicomFrames
from daemon.analysis.decoding.plain import decode_plain
from daemon.dicom import limits, picture
from daemon.dicom.header import skip_reason, sop_class, stated_eye
from daemon.dicom.parsing import is_dicom, parse, parse_front, readable
from daemon.exceptions import BadFile
from pipeline import geometry
from pipeline.arrays import Pixels
from pipeline.photo import Photo
from pipeline.terms import Kind
from pipeline.tint import is_coloured

PREVIEW_SIDE = 1024
_UNDECODABLE = "The pixels cannot be decoded: the file is truncated or damaged. Ask for a new, standard export."


@dataclass(frozen=True)
class Decoded:
    photo: Photo | None  # None where the object is no picture to analyse
    frame: int | None = None
    refusal: str | None = None  # why the header rules out any analysis


def decode(data: bytes) -> Decoded:
    """Raises BadFile."""
    if not data:
        raise BadFile("The file is empty.")
    limits.check_file_size(len(data))
    if is_dicom(data):
        return _decode_dicom(data)
    with readable(_UNDECODABLE):
        pixels, size, frame = decode_plain(data)
    return Decoded(Photo(pixels, size), frame)


def preview(pixels: Pixels) -> bytes:
    """A JPEG of the whole picture, at most PREVIEW_SIDE on its longer side."""
    scale = min(1, PREVIEW_SIDE / max(pixels.shape[:2]))
    size = max(1, round(pixels.shape[1] * scale)), max(1, round(pixels.shape[0] * scale))
    while min(pixels.shape[1] / size[0], pixels.shape[0] / size[1]) >= 2:
        pixels = geometry.halve(pixels)
    small = cv2.cvtColor(cv2.resize(pixels, size), cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", small, [cv2.IMWRITE_JPEG_QUALITY, 88])[1].tobytes()


def _decode_dicom(data: bytes) -> Decoded:
    file = parse_front(data)
    with readable():
        if sop_class(file) == MediaStorageDirectoryStorage:
            return Decoded(None, refusal="This is a DICOMDIR, an index of other files: give its folder.")
        reason = skip_reason(file)
        if reason and "SOPInstanceUID" in file.header:
            return Decoded(None, refusal=reason)
        frames = DicomFrames(file := parse(data))
    with readable(_UNDECODABLE):
        pixels, frame = frames.best()
    header = file.header
    with readable():
        mode = picture.stated_mode(header, is_coloured(pixels))
        photo = Photo(
            pixels,
            frames.size,
            kind=mode.kind if mode else None,
            eye=stated_eye(header),
            pixel_spacing_mm=picture.pixel_spacing_mm(header),
            distortion=picture.projection_problem(header) or picture.aspect_problem(header),
        )
    if mode and mode.kind is Kind.OTHER:
        analysed = "Only colour photos of the retina, fluorescein angiograms and OCT angiograms are analysed."
        return Decoded(photo, frame, f"This is {mode.name}. {analysed}")
    return Decoded(photo, frame)
