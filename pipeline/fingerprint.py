"""Names the pipeline behind a result."""

import hashlib
from functools import cache
from pathlib import Path

from pipeline.terms import Options

ANATOMY_VERSION, LESION_VERSION = 3, 1
"""Raise one with any change that moves a file's results, in decoding and in reading headers too: sites then reprocess
their archives. The second will do where nothing moves but the retinopathy and the attention.
tests/integration/test_reference.py fails where that was forgotten."""

_LESION_WEIGHTS = {"lesions", "angiograms", "grading"}
_HALF = 8

DEFAULT_OPTIONS = Options()


@cache
def fingerprint(options: Options = DEFAULT_OPTIONS) -> str:
    anatomy = hashlib.sha256(f"{ANATOMY_VERSION} {options!r}".encode())
    lesions = hashlib.sha256(f"{LESION_VERSION}".encode())
    for path in sorted((Path(__file__).parent / "weights").iterdir()):
        (lesions if path.stem in _LESION_WEIGHTS else anatomy).update(path.read_bytes())
    lesions.update(anatomy.digest())
    return anatomy.hexdigest()[:_HALF] + lesions.hexdigest()[:_HALF]


def differs_in_lesions_only(old: str | None, new: str) -> bool:
    """The first half stands for the kind, the landmarks, the vessels and the arcade."""
    return old is not None and old != new and old[:_HALF] == new[:_HALF]
