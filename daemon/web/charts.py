"""Places a trend on the patient page's charts. The template draws them as SVG."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date

from daemon.trends import scales
from daemon.trends.trend import EyeTrend, Trend, TrendVisit
from daemon.web.time_axis import TimeAxis
from pipeline.terms import Region

LEFT, RIGHT = 48, 530  # of a drawing 540 wide
TOP, BOTTOM = 10, 190  # of the angle's chart
UNCOMPARED = 206  # the row below it, for visits that have no place on the scale
STRIP_TOP, STRIP_BOTTOM = 7, 47  # of one lesion class's
MOST_TICKS = 6
WIDEST_REACH = 24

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
class Mark:
    x: float
    y: float
    left: float  # a click between these two opens its visit
    right: float
    visit: TrendVisit


@dataclass(frozen=True)
class Series:
    """One baseline and the visits measured from it."""

    line: list[Point]
    band: list[Point]  # the outline of the baseline plus and minus each visit's threshold


@dataclass(frozen=True)
class AngleChart:
    ticks: list[tuple[float, int]]
    marks: list[Mark]
    series: list[Series]
    has_uncompared: bool


@dataclass(frozen=True)
class Strip:
    """Each class has its own scale from zero: microaneurysms would vanish beside haemorrhages."""

    top_percent: float
    points: list[tuple[float, float, date, float]]  # with the day and the share of the field


@dataclass(frozen=True)
class Charts:
    axis: TimeAxis | None
    angles: dict[str, AngleChart]
    strips: dict[str, dict[Region, Strip]]


def charts(trend: Trend) -> Charts:
    days = scales.date_range(trend)
    if days is None:
        return Charts(None, {}, {})
    x = TimeAxis(days, [[v.date for v in eye.visits if v.date] for eye in trend.eyes.values()], LEFT, RIGHT)
    angles = {
        side: _angles(trend.eyes[side], x, Scale(*limits, BOTTOM, TOP))
        for side, limits in scales.angle_ranges(trend).items()
    }
    return Charts(x, angles, _strips(trend, x))


def _angles(eye: EyeTrend, x: TimeAxis, y: Scale) -> AngleChart:
    dated = [visit for visit in eye.visits if visit.date]
    across = dict(zip((v.study_uid for v in dated), x.places([v.date for v in dated if v.date]), strict=True))
    up = {visit.study_uid: y(visit.angle_deg or 0) for series in eye.series for visit in series}
    stops = [LEFT - WIDEST_REACH, *across.values(), RIGHT + WIDEST_REACH]
    marks = [
        Mark(at, up.get(visit.study_uid, UNCOMPARED), *_reach(before, at, after), visit)
        for visit, before, at, after in zip(dated, stops, stops[1:], stops[2:], strict=False)
    ]
    series = [
        Series([(across[v.study_uid], up[v.study_uid]) for v in each], list(_band(each, across, y)))
        for each in eye.series
    ]
    step = _round_up((y.high - y.low) / MOST_TICKS)
    ticks = [(y(n * step), round(n * step)) for n in range(math.ceil(y.low / step), math.floor(y.high / step) + 1)]
    return AngleChart(ticks, marks, series, len(up) < len(marks))


def _reach(before: float, at: float, after: float) -> Point:
    return round(max(at - WIDEST_REACH, (before + at) / 2), 2), round(min(at + WIDEST_REACH, (at + after) / 2), 2)


def _band(series: list[TrendVisit], across: dict[str, float], y: Scale) -> Iterator[Point]:
    baseline, *later = series
    stops = [(across[visit.study_uid], visit.threshold_deg) for visit in later if visit.threshold_deg]
    if stops:
        stops = [(across[baseline.study_uid], stops[0][1]), *stops, (stops[-1][0] + 7, stops[-1][1])]
    for sign, ordered in ((1, stops), (-1, stops[::-1])):
        yield from ((at, y((baseline.angle_deg or 0) + sign * threshold)) for at, threshold in ordered)


def _strips(trend: Trend, x: TimeAxis) -> dict[str, dict[Region, Strip]]:
    series = {side: scales.region_series(trend, side) for side in trend.eyes}

    def strip(region: Region, points: list[tuple[date, float]]) -> Strip:
        both_eyes = (percent for regions in series.values() for _, percent in regions.get(region, ()))
        y = Scale(0, _round_up(max(scales.least_percent(region), *both_eyes)), STRIP_BOTTOM, STRIP_TOP)
        placed = zip(x.places([day for day, _ in points]), points, strict=True)
        return Strip(y.high, [(at, y(percent), day, percent / 100) for at, (day, percent) in placed])

    return {side: {region: strip(region, each) for region, each in found.items()} for side, found in series.items()}


def _round_up(value: float) -> float:
    """To 1, 2 or 5 times a power of ten."""
    power = 10.0 ** math.floor(math.log10(value))
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power >= value * (1 - 1e-9))
