"""From the bytes of files to results. Keeps no state, so it runs in any process on any machine."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from time import perf_counter
from typing import Protocol

import cv2

from daemon.analysis.decoding.files import decode, preview
from daemon.analysis.result import Analysis
from daemon.exceptions import BadFile
from pipeline.photo import Photo
from pipeline.results import Result
from pipeline.terms import Kind, Options, Status

log = logging.getLogger(__name__)


def is_machine_fault(error: Exception) -> bool:
    """torch raises a RuntimeError, or a kind of it, for whatever goes wrong with a device, its libraries or memory."""
    if isinstance(error, cv2.error):
        return getattr(error, "code", None) == cv2.Error.StsNoMem
    return isinstance(error, RuntimeError | MemoryError | OSError | ImportError)


class PhotoAnalyser(Protocol):
    def analyse(self, photos: Sequence[Photo], options: Options) -> list[Result]: ...


@dataclass(frozen=True)
class DecodedPhoto:
    """A decoded picture on its way to the analyser."""

    photo: Photo
    preview: bytes | None
    frame: int | None
    seconds: float


def analyse_files(files: Sequence[bytes], options: Options, analyser: PhotoAnalyser) -> list[Analysis]:
    """One analysis for each file, in order. A bad file gets a status and a reason, and harms no other."""
    return analyse_prepared([prepare(data) for data in files], options, analyser)


def prepare(data: bytes, with_preview: bool = True) -> DecodedPhoto | Analysis:
    """Decodes a file, or settles it where there is nothing to analyse. Safe in threads, and mostly outside the GIL."""
    started = perf_counter()
    try:
        decoded = decode(data)
    except BadFile as error:
        return Analysis(Result(Status.FAILED, str(error)))
    photo = decoded.photo
    if photo is None:
        return Analysis(Result(Status.UNSUPPORTED, decoded.refusal, Kind.OTHER))
    small = preview(photo.pixels) if with_preview else None
    if decoded.refusal:
        result = Result(Status.UNSUPPORTED, decoded.refusal, Kind.OTHER, photo.size, photo.eye)
        return Analysis(result, small, decoded.frame)
    return DecodedPhoto(photo, small, decoded.frame, perf_counter() - started)


def analyse_prepared(
    batch: Sequence[DecodedPhoto | Analysis], options: Options, analyser: PhotoAnalyser
) -> list[Analysis]:
    results = iter(_analyse([each.photo for each in batch if isinstance(each, DecodedPhoto)], options, analyser))
    return [_finish(each, next(results)) if isinstance(each, DecodedPhoto) else each for each in batch]


def _finish(waiting: DecodedPhoto, result: Result) -> Analysis:
    timed = replace(result, seconds={"decode": waiting.seconds, **result.seconds})
    return Analysis(timed, waiting.preview, waiting.frame)


def _analyse(photos: list[Photo], options: Options, analyser: PhotoAnalyser) -> list[Result]:
    """After a failure each photo is tried alone, so that only the one at fault is recorded as failed."""
    try:
        return analyser.analyse(photos, options) if photos else []
    except Exception as error:
        if is_machine_fault(error):
            raise  # no fault of the picture's: another attempt may succeed
        if len(photos) > 1:
            return [result for photo in photos for result in _analyse([photo], options, analyser)]
        log.exception("The analysis of a picture failed")
        reason = f"The analysis failed on this picture ({type(error).__name__}). Please report this fault."
        return [Result(Status.FAILED, reason, size=photos[0].size)]
