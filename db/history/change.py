"""Telling real change from the noise of measurement."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

from db.terms import Change

CHANGE_THRESHOLD_DEG = 4.0
"""Two photos' own angles differ by less than this 95 times in 100. A comparison has a threshold of its own."""

Z_95 = 1.96
SHORTEST_SPAN_DAYS = 28
"""Over a shorter time, a slope per year is only magnified noise."""


@dataclass(frozen=True)
class Slope:
    """Degrees a year, with its 95 % interval."""

    value: float
    low: float
    high: float


def classify(change_deg: float, threshold_deg: float) -> Change:
    # Judged as it is shown, so that no report says "4.0°, narrowed beyond 4.0°".
    if round(abs(change_deg), 1) <= round(threshold_deg, 1):
        return Change.STABLE
    return Change.NARROWED if change_deg < 0 else Change.WIDENED


def fit_slope(angles: Sequence[tuple[date, float]], noise_sd_deg: float) -> Slope | None:
    """Least squares. The interval assumes the known noise, or the scatter about the line if that is larger."""
    days = [day.toordinal() for day, _ in angles]
    if not days or max(days) - min(days) < SHORTEST_SPAN_DAYS:
        return None
    years = [(day - days[0]) / 365.25 for day in days]
    values = [angle for _, angle in angles]
    slope, intercept = statistics.linear_regression(years, values)
    residual = sum((value - intercept - slope * year) ** 2 for year, value in zip(years, values, strict=True))
    scatter = math.sqrt(residual / (len(days) - 2)) if len(days) > 2 else 0
    margin = Z_95 * max(noise_sd_deg, scatter) / math.sqrt(len(days) * statistics.pvariance(years))
    return Slope(slope, slope - margin, slope + margin)
