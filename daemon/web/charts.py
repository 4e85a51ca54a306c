"""Places a trend on the patient page's charts. The template draws them as SVG."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date

from daemon.trends import scales
from daemon.trends.trend import Trend, TrendVisit
from pipeline.terms import Region

LEFT, RIGHT = 48, 530  # of a drawing 540 wide
TOP, BOTTOM = 10, 210  # of the angle's chart
STRIP_TOP, STRIP_BOTTOM = 7, 47  # of one lesion class's
MOST_TICKS = 6

Point = tuple[float, float]


@dataclass(frozen=True)
class Scale:
    low: float
    high: float
    start: float
    end: float

    def __call__(self, value: float) -> float:
        return round(self.start + (value - self.low) / (self.high - self.low) * (self.end - self.start), 1)


@dataclass(frozen=True)
class AngleChart:
    ticks: list[tuple[float, int]]
    marks: list[tuple[float, float, TrendVisit]]
    line: list[Point]
    band: tuple[float, float, float] | None  # its top, the baseline, its bottom


@dataclass(frozen=True)
class Strip:
    """Each class has its own scale from zero: microaneurysms would vanish beside haemorrhages."""

    top_percent: float
    points: list[tuple[float, float, date, float]]  # with the day and the share of the field


@dataclass(frozen=True)
class Charts:
    dates: list[tuple[float, str]]
    angles: dict[str, AngleChart]
    strips: dict[str, dict[Region, Strip]]


def charts(trend: Trend) -> Charts:
    days = scales.date_range(trend)
    if days is None:
        return Charts([], {}, {})
    x = Scale(days[0].toordinal(), days[1].toordinal(), LEFT, RIGHT)
    angles = {
        side: _angles(trend, side, x, Scale(*limits, BOTTOM, TOP))
        for side, limits in scales.angle_ranges(trend).items()
    }
    return Charts([(x(day.toordinal()), label) for day, label in _date_ticks(*days)], angles, _strips(trend, x))


def _angles(trend: Trend, side: str, x: Scale, y: Scale) -> AngleChart:
    eye = trend.eyes[side]
    marks = [(x(v.date.toordinal()), y(v.angle_deg), v) for v in eye.visits if v.date and v.angle_deg is not None]
    comparable = eye.comparable
    band = None
    if comparable and (baseline := comparable[0].angle_deg) is not None:
        band = y(baseline + trend.threshold_deg), y(baseline), y(baseline - trend.threshold_deg)
    step = _round_up((y.high - y.low) / MOST_TICKS)
    ticks = [(y(n * step), round(n * step)) for n in range(math.ceil(y.low / step), math.floor(y.high / step) + 1)]
    return AngleChart(ticks, marks, [(across, up) for across, up, visit in marks if visit in comparable], band)


def _strips(trend: Trend, x: Scale) -> dict[str, dict[Region, Strip]]:
    series = {side: scales.region_series(trend, side) for side in trend.eyes}

    def strip(region: Region, points: list[tuple[date, float]]) -> Strip:
        both_eyes = (percent for regions in series.values() for _, percent in regions.get(region, ()))
        y = Scale(0, _round_up(max(scales.least_percent(region), *both_eyes)), STRIP_BOTTOM, STRIP_TOP)
        return Strip(y.high, [(x(day.toordinal()), y(percent), day, percent / 100) for day, percent in points])

    return {side: {region: strip(region, each) for region, each in found.items()} for side, found in series.items()}


def _round_up(value: float) -> float:
    """To 1, 2 or 5 times a power of ten."""
    power = 10.0 ** math.floor(math.log10(value))
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power >= value * (1 - 1e-9))


def _date_ticks(first: date, last: date) -> Iterator[tuple[date, str]]:
    days = (last - first).days
    if days < 90:
        for ordinal in range(first.toordinal() + 6, last.toordinal() - 2, 14):
            day = date.fromordinal(ordinal)
            yield day, f"{day.day} {day:%b}"
        return
    step = next((months for months in (1, 2, 3, 6, 12, 24, 60, 120) if days / 30.4 / months <= MOST_TICKS), 600)
    for months in range(math.ceil((12 * first.year + first.month) / step) * step, 12 * last.year + last.month, step):
        day = date(months // 12, months % 12 + 1, 1)
        yield day, f"{day:%Y}" if step >= 12 else f"{day:%b %Y}"
