"""The region-growing paper's eight measures of an outline, by their standard definitions.

Counts add up, so `sum(overlaps, Overlap())` pools a set. A measure with nothing to divide by is NaN.
"""

import math
from dataclasses import astuple, dataclass

import numpy as np

from pipeline.arrays import Mask


@dataclass(frozen=True)
class Overlap:
    hits: int = 0
    false_alarms: int = 0
    misses: int = 0
    rejections: int = 0

    @classmethod
    def of(cls, found: Mask, truth: Mask, field: Mask | None = None) -> Overlap:
        """Counts the pixels of `field`, or all of them."""
        if field is not None:
            found, truth = found[field], truth[field]
        hits, marked, wanted = (int(np.count_nonzero(mask)) for mask in (found & truth, found, truth))
        return cls(hits, marked - hits, wanted - hits, found.size - marked - wanted + hits)

    def __add__(self, other: Overlap) -> Overlap:
        return Overlap(*(ours + theirs for ours, theirs in zip(astuple(self), astuple(other), strict=True)))

    def measures(self) -> dict[str, float]:
        marked, wanted = self.hits + self.false_alarms, self.hits + self.misses
        unwanted, wrong = self.rejections + self.false_alarms, self.false_alarms + self.misses
        ratios = {
            "sensitivity": (self.hits, wanted),
            "specificity": (self.rejections, unwanted),
            "precision": (self.hits, marked),
            "accuracy": (self.hits + self.rejections, wanted + unwanted),
            "false_positive_rate": (self.false_alarms, unwanted),
            "dice": (2 * self.hits, marked + wanted),
            "volume_overlap_error": (wrong, self.hits + wrong),
            "relative_volume_difference": (marked - wanted, wanted),
        }
        return {name: part / whole if whole else math.nan for name, (part, whole) in ratios.items()}
