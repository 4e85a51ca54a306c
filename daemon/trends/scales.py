"""What the plot and the web page's charts share. Both eyes get the same scales, so that they can be compared."""

from datetime import date, timedelta

from daemon.trends.trend import Trend
from db.terms import Change
from pipeline.terms import Region

# From Okabe and Ito's palette. Shape says the same as colour, for print and for colour-blind readers.
CHANGE_MARKS = {
    Change.BASELINE: ("#0b5d8f", "square"),
    Change.STABLE: ("#0b5d8f", "circle"),
    Change.NARROWED: ("#c04a00", "down"),
    Change.WIDENED: ("#8a3f86", "up"),
    Change.NOT_COMPARABLE: ("#6b7480", "cross"),
}
REGION_MARKS = {
    Region.MICROANEURYSM: ("#1c2733", "circle"),
    Region.HAEMORRHAGE: ("#d55e00", "square"),
    Region.HARD_EXUDATE: ("#0072b2", "up"),
    Region.SOFT_EXUDATE: ("#009e73", "diamond"),
    Region.NONPERFUSION: ("#56b4e9", "down"),
    Region.HYPERFLUORESCENCE: ("#e69f00", "cross"),
    Region.FAZ: ("#cc79a7", "circle"),
}

_LEAST_ANGLE_SPAN_DEG = 24
"""So that noise is never stretched to look like change."""


def least_percent(region: Region) -> float:
    """Likewise for the top of a lesion's scale."""
    return 0.1 if region is Region.MICROANEURYSM else 0.5


def date_range(trend: Trend) -> tuple[date, date] | None:
    days = [visit.date for eye in trend.eyes.values() for visit in eye.visits if visit.date]
    if not days:
        return None
    margin = max(timedelta(days=20), (max(days) - min(days)) * 0.06)
    return min(days) - margin, max(days) + margin


def angle_ranges(trend: Trend) -> dict[str, tuple[float, float]]:
    """For each eye with a dated angle. The ranges are equally long, and hold the band of noise."""
    extremes = {}
    for side, eye in trend.eyes.items():
        angles = [visit.angle_deg for visit in eye.visits if visit.date and visit.angle_deg is not None]
        for series in eye.series:
            reach = max(visit.threshold_deg or 0 for visit in series)
            angles += [(series[0].angle_deg or 0) + sign * reach for sign in (-1, 1)]
        if angles:
            extremes[side] = min(angles), max(angles)
    half = max([_LEAST_ANGLE_SPAN_DEG, *(1.3 * (high - low) for low, high in extremes.values())]) / 2
    return {side: ((low + high) / 2 - half, (low + high) / 2 + half) for side, (low, high) in extremes.items()}


def region_series(trend: Trend, side: str) -> dict[Region, list[tuple[date, float]]]:
    """Per cent of the field, at each dated visit where the class was looked for in the eye's usual view."""
    eye = trend.eyes[side]
    series = {
        region: [
            (visit.date, 100 * extent.field_share)
            for visit in eye.visits
            if visit.date and (extent := visit.regions.get(region)) and eye.is_in_usual_view(region, extent)
        ]
        for region in eye.regions
    }
    return {region: points for region, points in series.items() if points}
