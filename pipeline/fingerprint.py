"""Names the exact pipeline behind a result."""

import hashlib
from functools import cache
from pathlib import Path

from pipeline.terms import Options


@cache
def fingerprint(options: Options) -> str:
    """A hash of the code, the weights and the options: nobody has to remember to raise a version."""
    root = Path(__file__).parent
    digest = hashlib.sha256(repr(options).encode())
    for path in sorted([*root.rglob("*.py"), *root.rglob("*.safetensors")]):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]
