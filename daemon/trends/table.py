"""A trend as text for a terminal."""

from collections.abc import Iterator, Sequence

from daemon.measures import REGION_NAMES, VESSEL_MEASURES
from daemon.trends import words
from daemon.trends.trend import EyeTrend, Trend, TrendVisit


def table(trend: Trend) -> str:
    lines = [words.patient(trend)]
    for side, eye in trend.eyes.items():
        lines += ["", f"{words.eye_name(side)}: {words.slope(eye)}", *_angles(eye), *_regions(eye), *_vessels(eye)]
    lines += ["", words.THRESHOLDS if trend.eyes else "No visit has been measured."]
    return "\n".join([*lines, words.UPDATING] if trend.updating else lines)


def _angles(eye: EyeTrend) -> Iterator[str]:
    rows = [
        (
            _day(visit),
            words.angle(visit.angle_deg),
            words.signed(visit.change_deg),
            words.signed(visit.change_from_previous_deg),
            words.angle(visit.threshold_deg),
            str(visit.photos),
            visit.change.replace("_", " "),
            words.ABSENT if visit.grade is None else str(visit.grade),
            " ".join(words.remarks(visit)),
        )
        for visit in eye.visits
    ]
    heading = "Date", "Angle", "From baseline", "From previous", "Threshold", "Photos", "Change", "Grade", ""
    return _aligned([heading, *rows], "<>>>>><><")


def _regions(eye: EyeTrend) -> Iterator[str]:
    if not (regions := eye.regions):
        return
    rows = [["Of the field", *(REGION_NAMES[region] for region in regions), ""]]
    for visit in eye.visits:
        extents = [visit.regions.get(region) for region in regions]
        shares = (words.percent(each.field_share) if each else words.ABSENT for each in extents)
        rows.append([_day(visit), *shares, words.unusual_view(eye, visit)])
    yield ""
    yield from _aligned(rows, "<" + ">" * len(regions) + "<")


def _vessels(eye: EyeTrend) -> Iterator[str]:
    rows = [
        [_day(visit), *(words.measured(each, visit.vessels[each.key]) for each in VESSEL_MEASURES)]
        for visit in eye.visits
        if visit.vessels
    ]
    if rows:
        heading = ["Vessels", "CRAE", "CRVE", "AVR", "Density", "Fractal dim.", "Tortuosity: arteries", "veins"]
        yield ""
        yield from _aligned([heading, *rows], "<" + ">" * len(VESSEL_MEASURES))


def _day(visit: TrendVisit) -> str:
    return str(visit.date or "undated")


def _aligned(rows: Sequence[Sequence[str]], alignments: str) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (f"{cell:{side}{width}}" for cell, side, width in zip(row, alignments, widths, strict=True))
        yield f"  {'  '.join(cells)}".rstrip()
