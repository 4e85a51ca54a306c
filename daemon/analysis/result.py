"""What a worker returns for one file."""

from dataclasses import dataclass

from pipeline.results import Result


@dataclass(frozen=True, eq=False)
class Analysis:
    result: Result
    preview: bytes | None = None  # JPEG of the whole picture, reduced; None if it could not be decoded
    frame: int | None = None  # the one analysed, from 1; only for a file with several
