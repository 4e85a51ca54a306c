"""Names everything that decides a file's numbers."""

import hashlib
from functools import cache
from pathlib import Path

from pipeline.fingerprint import fingerprint as pipeline_fingerprint
from pipeline.terms import Options

OPTIONS = Options()
"""The daemon's."""


@cache
def fingerprint(options: Options = OPTIONS) -> str:
    """The pipeline's own, and the code that decodes a picture and reads its kind: a mended decoder changes results."""
    root = Path(__file__).parent
    digest = hashlib.sha256(pipeline_fingerprint(options).encode())
    for path in [*sorted(root.glob("decoding/*.py")), root / "dicom/picture.py"]:
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]
