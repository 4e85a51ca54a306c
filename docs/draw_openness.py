"""Draws openness.png: `python -m docs.draw_openness`."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Arc, Circle

from pipeline.arcade.openness import circle_crossing, parabola_stretch
from pipeline.arcade.parabola import fit_parabolas
from pipeline.arcade.polylines import no_further
from pipeline.arrays import Points
from pipeline.results import ANGLE_RADIUS

DISC, FOVEA = np.zeros(2), np.array([1.0, 0])
VEIN, ARTERY, MEASURE, GUIDE = "#27408b", "#c0392b", "#c46a00", "#666666"


def vessel(height: float, phase: float) -> Points:
    t = np.linspace(0, 1.15, 300)
    x = t**2.2 * 0.95
    return np.column_stack([x, height * np.sin(1.35 * t) + 0.035 * t * np.sin(13 * t + phase)])


def eye(axes: Axes, title: str, veins: list[Points]) -> None:
    axes.set(title=title, aspect="equal", xlim=(-0.4, 1.5), ylim=(1, -1.05))
    axes.axis("off")
    axes.add_patch(Circle((0, 0), 0.09, facecolor="#fbe7b2", edgecolor=GUIDE))
    axes.plot([0, 1], [0, 0], ":", color=GUIDE)
    axes.plot(1, 0, "o", color="black")
    axes.text(-0.12, 0, "disc", ha="right", va="center")
    axes.text(1.05, 0, "fovea", va="center")
    axes.text(0.6, 0.09, "D", color=GUIDE, ha="center")
    for vein in veins:
        axes.plot(*vein.T, color=VEIN, linewidth=3.5)


def angle(axes: Axes, ends: list[Points], label: str) -> None:
    axes.plot(*np.array([ends[0], DISC, ends[1]]).T, "o-", color=MEASURE, markevery=2)
    first, last = (float(np.degrees(np.arctan2(y, x))) for x, y in ends)
    axes.add_patch(Arc((0, 0), 0.44, 0.44, theta1=first, theta2=last, color=MEASURE, linewidth=2))
    axes.text(0.25, -0.05, label, color=MEASURE, weight="bold")


def main() -> None:
    veins, arteries = [vessel(-0.85, 0), vessel(0.76, 2)], [vessel(-0.52, 1), vessel(0.48, 3)]
    figure = Figure(figsize=(12, 4.9), layout="constrained")
    circle, line, curve = figure.subplots(1, 3)

    eye(circle, "On the circle of 0.75 D", veins)
    circle.add_patch(Arc((0, 0), 2 * ANGLE_RADIUS, 2 * ANGLE_RADIUS, theta1=-110, theta2=110, color=GUIDE, ls="--"))
    crossings = [at for each in veins + arteries if (at := circle_crossing(each, DISC, FOVEA)) is not None]
    angle(circle, crossings[:2], "angle")
    for artery, crossing in zip(arteries, crossings[2:], strict=True):
        circle.plot(*artery.T, color=ARTERY, linewidth=1.2)
        circle.plot(*crossing, "o", color=ARTERY)
    circle.text(0.8, -0.36, "artery", color=ARTERY)
    circle.text(0.7, -0.92, "superior vein", color=VEIN)
    circle.text(0.7, 0.92, "inferior vein", color=VEIN)

    eye(line, "At the fovea line", veins)
    upper, lower = (no_further(vein, 1) for vein in veins)
    line.plot([1, 1], [-1, 0.95], "--", color=GUIDE, linewidth=1)
    line.fill(*np.vstack([upper, lower[::-1]]).T, color=VEIN, alpha=0.12)
    angle(line, [upper[-1], lower[-1]], "fovea-line angle")
    line.text(0.7, 0.35, "area", color=VEIN, weight="bold")

    eye(curve, "The parabola y² = 4ax", veins)
    a = fit_parabolas(*map(parabola_stretch, veins)).single
    y = np.linspace(-1, 1, 100) * np.sqrt(4 * a)
    curve.plot(y**2 / (4 * a), y, color=MEASURE, linewidth=2)
    curve.plot([0, a], [0, 0], "o-", color=MEASURE, linewidth=2.5, markevery=[1])
    curve.text(a, -0.07, "a: disc to focus", color=MEASURE, weight="bold")
    figure.savefig(Path(__file__).with_name("openness.png"), dpi=100)


if __name__ == "__main__":
    main()
