"""Names the pipeline behind a result."""

import hashlib
from functools import cache
from pathlib import Path

from pipeline.terms import Options

METHOD_VERSION = 2
"""Raise it with any change that moves a file's results, in decoding and in reading headers too: sites then reprocess
their archives. tests/integration/test_reference.py fails where that was forgotten."""

DEFAULT_OPTIONS = Options()


@cache
def fingerprint(options: Options = DEFAULT_OPTIONS) -> str:
    digest = hashlib.sha256(f"{METHOD_VERSION} {options!r}".encode())
    for path in sorted((Path(__file__).parent / "weights").iterdir()):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]
