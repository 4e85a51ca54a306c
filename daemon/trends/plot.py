"""A trend as a figure: the eyes side by side, the angle above and the lesions below."""

import warnings
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num
from matplotlib.figure import Figure

from daemon.exceptions import Problem
from daemon.measures import ANGLE, DISCLAIMER, REGION_NAMES
from daemon.trends import scales, words
from daemon.trends.trend import EyeTrend, Trend
from db.terms import Change

FORMATS = (".png", ".pdf", ".svg", ".jpg", ".jpeg")
_MARKERS = {"circle": "o", "square": "s", "up": "^", "down": "v", "diamond": "D", "cross": "x"}


def save_plot(trend: Trend, path: Path) -> None:
    if path.suffix.lower() not in FORMATS:
        raise Problem(f"The plot's name must end in {', '.join(FORMATS)}")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # an ID in a script that the font lacks
        draw(trend).savefig(path, dpi=150)


def draw(trend: Trend) -> Figure:
    days = scales.date_range(trend)
    if days is None:
        raise Problem("There is nothing to plot: the patient has no dated visit")
    ranges = scales.angle_ranges(trend)
    rows = 2 if any(scales.region_series(trend, side) for side in trend.eyes) else 1
    figure = Figure(figsize=(1.5 + 5 * len(trend.eyes), 2 + 2.5 * rows), layout="constrained")
    grid = figure.subplots(rows, len(trend.eyes), squeeze=False, height_ratios=(3, 2)[:rows])
    figure.suptitle(words.patient(trend), fontweight="bold", parse_math=False)
    figure.supxlabel(f"{words.THRESHOLDS}\n{DISCLAIMER}", fontsize=8, color="dimgrey")
    for column, (side, eye) in zip(grid.T, trend.eyes.items(), strict=True):
        column[0].set_title(f"{words.eye_name(side)}: {words.slope(eye)}", fontsize=10, loc="left")
        column[0].set(ylabel=f"{ANGLE.name} (°)", ylim=ranges.get(side, (0, 180)))
        _angles(column[0], eye)
        if rows > 1:
            column[1].sharey(grid[1, 0])
            _regions(column[1], trend, side)
    for axes in grid.flat:
        locator = AutoDateLocator(minticks=3, maxticks=8)
        axes.xaxis.set(major_locator=locator, major_formatter=ConciseDateFormatter(locator))
        axes.set_xlim(*days)
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(axis="y", alpha=0.25)
        if axes.get_legend_handles_labels()[0]:
            axes.legend(fontsize=8, frameon=False, ncols=3, loc="upper center", bbox_to_anchor=(0.5, -0.12))
    if rows > 1:
        least = max(scales.least_percent(region) for eye in trend.eyes.values() for region in eye.regions)
        grid[1, 0].set_ylim(0, max(least, grid[1, 0].get_ylim()[1]))
    return figure


def _angles(axes: Axes, eye: EyeTrend) -> None:
    colour = scales.CHANGE_MARKS[Change.STABLE][0]
    for number, series in enumerate(eye.series):
        days, baseline = [date2num(visit.date) for visit in series], series[0].angle_deg or 0
        axes.plot(days, [visit.angle_deg or 0 for visit in series], color=colour, linewidth=1.2)
        if reach := [visit.threshold_deg for visit in series if visit.threshold_deg]:
            low, high = ([baseline + sign * each for each in (reach[0], *reach)] for sign in (-1, 1))
            label = None if number else "Measurement noise"
            axes.fill_between(days[: len(low)], low, high, color=colour, alpha=0.1, linewidth=0, label=label)
    for change, (colour, shape) in scales.CHANGE_MARKS.items():
        if points := [(v.date, v.angle_deg) for v in eye.visits if v.change is change and v.date and v.angle_deg]:
            label = change.replace("_", " ").capitalize()
            axes.plot(*zip(*points, strict=True), _MARKERS[shape], color=colour, markersize=7, label=label)


def _regions(axes: Axes, trend: Trend, side: str) -> None:
    axes.set_ylabel("Area (% of the field)")
    for region, points in scales.region_series(trend, side).items():
        colour, shape = scales.REGION_MARKS[region]
        style = {"marker": _MARKERS[shape], "color": colour, "label": REGION_NAMES[region], "clip_on": False}
        axes.plot(*zip(*points, strict=True), linewidth=1.2, markersize=5)[0].set(**style)
