"""The small linear models that read the networks' output."""

from functools import cache
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from pipeline.arrays import Values

WEIGHTS = Path(__file__).parent.parent / "weights"


def read_floats(name: str) -> dict[str, Values]:
    return {key: value.astype(np.float32) for key, value in load_file(WEIGHTS / f"{name}.safetensors").items()}


fitted = cache(read_floats)
