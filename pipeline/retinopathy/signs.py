"""The lesion evidence of a whole picture, as the few numbers that its score is made of."""

from collections.abc import Mapping

import cv2
import numpy as np
from scipy.special import expit

from pipeline.arrays import Map, Mask, Values
from pipeline.terms import Region

_FAINT = -1.5  # logits: evidence too weak to be outlined still adds up
_CERTAINTIES = (-0.5, 1.5, 3.5, 5.5)
# For each class, a number at the two highest certainties that under 1 healthy photo in 200 reaches.
_ENOUGH_ALONE = ((3.5, 2), (2.3, 0.85), (9, 2.1), (2.3, 1.2))
_CELLS = 8  # each way


def _spots(evidence: Map, allowed: Mask) -> Values:
    """A row of x, y and peak for each patch of evidence. Places are shares of the view."""
    found = ((evidence > _FAINT) & allowed).view(np.uint8)
    boxes = map(cv2.boundingRect, cv2.findContours(found, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0])
    rows = [(x + w / 2, y + h / 2, evidence[y : y + h, x : x + w].max()) for x, y, w, h in boxes]
    return np.asarray(np.array(rows).reshape(-1, 3) / [*evidence.shape[::-1], 1])


def plainest_class(signs: Values) -> float:
    """Above 0 where one class of a colour photo's lesions is enough alone; in logits."""
    counts = signs.reshape(len(_ENOUGH_ALONE), -1)[:, 3:5]
    return float(6 * (counts - np.log1p(_ENOUGH_ALONE)).max())


def lesion_signs(evidence: Mapping[Region, Map], masks: Mapping[Region, Mask], allowed: Mask) -> Values:
    """Logarithms, each rising with disease. For each class: its area, its number at each level of certainty, how
    many cells of a grid it reaches, and its number in the quadrant that has fewest."""
    rows = []
    for region, values in evidence.items():
        x, y, peaks = _spots(values, allowed).T
        belief = expit(peaks - 1.5)
        cells = np.bincount((y * _CELLS).astype(int) * _CELLS + (x * _CELLS).astype(int), belief)
        quadrants = np.bincount(2 * (y > 0.5) + (x > 0.5), belief, minlength=4)
        area = 1e4 * np.count_nonzero(masks[region]) / values.size
        counts = [expit(1.5 * (peaks - level)).sum() for level in _CERTAINTIES]
        rows.append([area, *counts, cells.clip(max=1).sum(), quadrants.min()])
    return np.log1p(rows).ravel()
