"""How open an arcade is. Every measure is taken with the disc at (0, 0) and the fovea at (1, 0)."""

import numpy as np
from numpy.polynomial import chebyshev

from pipeline import geometry
from pipeline.arcade.parabola import fit_parabolas
from pipeline.arcade.polylines import about_disc, until
from pipeline.arrays import Points
from pipeline.results import ANGLE_RADIUS, Openness

_PARABOLA_RADIUS = 0.9
_FINE_STEP = 0.004
_TORTUOSITY_STEP = 0.02  # long enough to step over a pixel's staircase


def circle_crossing(line: Points, disc: Points, fovea: Points) -> Points | None:
    """Where a line that starts near the disc first leaves the circle of the headline angle."""
    to_unit = about_disc(disc, fovea)
    inside = _inside_circle(geometry.apply(to_unit, line))
    return None if inside is None else geometry.apply(geometry.invert(to_unit), inside[-1])


def measure_openness(
    disc: Points,
    fovea: Points,
    superior: Points,
    inferior: Points,
    *,
    arteries: tuple[Points, Points] | None = None,
    widths_px: tuple[float, float] | None = None,
) -> Openness | None:
    """None unless both veins reach the circle. Vessels run from the disc outwards; pairs are (superior, inferior).

    A half angle is negative if its vein crosses the circle on the other's side of the axis.
    """
    to_unit = about_disc(disc, fovea)
    veins = geometry.apply(to_unit, superior), geometry.apply(to_unit, inferior)
    upper, lower = (_inside_circle(vein) for vein in veins)
    if upper is None or lower is None:
        return None
    side = np.copysign(1, _bearing(upper) - _bearing(lower))
    to_fovea_line = [until(vein, vein[:, 0], 1) for vein in veins]
    parabolas = fit_parabolas(*(parabola_stretch(vein) for vein in veins))
    inner_arteries = [_inside_circle(geometry.apply(to_unit, artery)) for artery in arteries or ()] or [None, None]
    scale = geometry.scale_of(to_unit)
    return Openness(
        angle_deg=abs(_bearing(upper) - _bearing(lower)),
        superior_angle_deg=float(side * _bearing(upper)),
        inferior_angle_deg=float(-side * _bearing(lower)),
        fovea_line_angle_deg=_angle_between(*to_fovea_line),
        artery_angle_deg=_angle_between(*inner_arteries),
        parabola_openness=parabolas.single,
        superior_parabola_openness=parabolas.superior,
        inferior_parabola_openness=parabolas.inferior,
        area_d2=_area_between(*to_fovea_line),
        slope_variation_deg=_turning(upper, lower),
        superior_width_d=None if widths_px is None else float(widths_px[0] * scale),
        inferior_width_d=None if widths_px is None else float(widths_px[1] * scale),
        superior_tortuosity=_tortuosity(upper),
        inferior_tortuosity=_tortuosity(lower),
    )


def parabola_stretch(vein: Points) -> Points:
    """As far as nearly every view shows it. At the measuring circle a wide arcade has hardly begun to bend."""
    cut = until(vein, np.hypot(*vein.T), _PARABOLA_RADIUS)
    return vein if cut is None else cut


def _inside_circle(line: Points) -> Points | None:
    if len(line) < 2:
        return None
    line = geometry.resample(line, _FINE_STEP)
    return until(line, np.hypot(*line.T), ANGLE_RADIUS)


def _bearing(line: Points) -> float:
    """Of the line's end, in degrees from the axis."""
    return float(np.degrees(np.arctan2(line[-1, 1], line[-1, 0])))


def _angle_between(upper: Points | None, lower: Points | None) -> float | None:
    return None if upper is None or lower is None else abs(_bearing(upper) - _bearing(lower))


def _area_between(upper: Points | None, lower: Points | None) -> float | None:
    if upper is None or lower is None:
        return None
    x, y = np.vstack([[0, 0], upper, lower[::-1]]).T
    return float(abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2)


def _turning(upper: Points, lower: Points) -> float:
    """Of a quartic in the length along the arcade, from one crossing to the other. Bends either way add up."""
    arcade = geometry.resample(np.vstack([upper[::-1], lower]), _FINE_STEP)
    along = np.linspace(-1, 1, len(arcade))
    x, y = chebyshev.chebval(along, chebyshev.chebder(chebyshev.chebfit(along, arcade, 4)))
    return float(np.degrees(np.abs(np.diff(np.unwrap(np.arctan2(y, x)))).sum()))


def _tortuosity(line: Points) -> float:
    length = geometry.arc_lengths(geometry.resample(line, _TORTUOSITY_STEP))[-1]
    return float(length / np.hypot(*(line[-1] - line[0])))
