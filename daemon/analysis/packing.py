"""Arrays of points as short, exact text. As lists of numbers they would be most of the database."""

import zlib
from base64 import b64decode, b64encode
from collections.abc import Sequence
from typing import Any

import numpy as np

from pipeline.arrays import Points


def pack_curve(points: Points) -> str:
    return b64encode(np.asarray(points, "<f8").tobytes()).decode()


def unpack_curve(packed: str) -> Points:
    return np.frombuffer(b64decode(packed), "<f8").reshape(-1, 2)


def pack_outlines(outlines: Sequence[Points]) -> dict[str, Any]:
    """The steps from each corner to the next are small, and compress well."""
    steps = np.diff(np.concatenate([[[0, 0]], *outlines]), axis=0).astype("<i4")
    packed = b64encode(zlib.compress(steps.tobytes(), 1)).decode()
    return {"lengths": [len(outline) for outline in outlines], "steps": packed}


def unpack_outlines(packed: dict[str, Any]) -> tuple[Points, ...]:
    steps = np.frombuffer(zlib.decompress(b64decode(packed["steps"])), "<i4").reshape(-1, 2)
    return tuple(np.split(steps.cumsum(axis=0, dtype=np.int32), np.cumsum(packed["lengths"], dtype=int))[:-1])
