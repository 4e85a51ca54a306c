"""One score for a whole picture, from how many lesions of each class it holds, and how certain they are."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path

import cv2
import numpy as np
from safetensors.numpy import load_file
from scipy.special import expit

from pipeline.arrays import Map, Mask, Values
from pipeline.retinopathy.evidence import LARGEST_FIELD
from pipeline.terms import Kind, Region

WEIGHTS = Path(__file__).parent.parent / "weights" / "screening.safetensors"
_CERTAINTIES = (0, 2, 4)  # logits


def features(evidence: Mapping[Region, Map], masks: Mapping[Region, Mask]) -> Values:
    """For each class, the logarithm of its area, and of its number of regions at each level of certainty.

    Last comes how small the picture is: the same disease then shows fewer lesions.
    """
    rows = []
    for region, values in evidence.items():
        contours, _ = cv2.findContours(masks[region].view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        peaks = np.array([values[y : y + h, x : x + w].max() for x, y, w, h in map(cv2.boundingRect, contours)])
        area = 1e4 * np.count_nonzero(masks[region]) / values.size
        rows.append([area, *(expit(2 * (peaks - level)).sum() for level in _CERTAINTIES)])
    return np.append(np.log1p(rows), 3 * np.log(LARGEST_FIELD / max(values.shape)))


@cache
def _coefficients() -> dict[str, Values]:
    return load_file(WEIGHTS)


def score(kind: Kind, values: Values) -> float:
    """0 to 1. Review is prompted from 0.5."""
    *slopes, intercept = _coefficients()[kind.value]
    return float(expit(values @ slopes + intercept))
