"""The papers' curves as results, and their fit to our own trace.

A model's parameters hold in a frame of its own, at about a DRIVE photo's scale; `to_image` maps that onto the image.
"""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from pipeline import geometry
from pipeline.arcade import jacobi, spline
from pipeline.arcade.bumda import bumda
from pipeline.arcade.parabola import draw_parabolas, fit_parabolas
from pipeline.arcade.polylines import about_disc, no_further
from pipeline.arcade.scoring import Score, closeness
from pipeline.arrays import Affine, Points, Values
from pipeline.results import Model

_D = 200.0
_SAME = np.eye(2, 3)
_REACH = 1.05 * _D  # further out the veins turn back towards the axis, which no function of the row can follow
_TILTS = np.radians(np.arange(-20, 21, 4))
_SAMPLES = 24
_DRAWN_SAMPLES = 201
_DRAWN_STEP = 3.0

# The searches start near the answer, so they are far shorter than the papers' own.
_INDIVIDUALS, _GENERATIONS = 48, 12
_SPLINE_DRAWS = 100
_SPLINE_STEPS = (12, 8, 6, 4, 3, 2, 1.5)
_SERIES_SPREAD = (6, 6, 8, 6, 6, 0.03, 0.03)
_PARABOLA_BOUNDS = np.array([[-0.3, -0.3, 0.005, 0.005], [0.3, 0.3, 5, 5]]) * _D


@dataclass(frozen=True, eq=False)
class Canvas:
    """Where a model's frame lies on an image of (width, height)."""

    to_image: Affine
    size: tuple[int, int]

    def spline(self, knots: Points) -> Model:
        return self.model(spline.draw_splines(knots[None], _DRAWN_SAMPLES)[0], knots=knots.tolist())

    def jacobi(self, series: Values, rows: tuple[float, float]) -> Model:
        *coefficients, alpha, beta = series.tolist()
        curve = jacobi.draw_series(series[None], rows, _DRAWN_SAMPLES)[0]
        return self.model(curve, coefficients=coefficients, alpha=alpha, beta=beta, rows=list(rows))

    def model(self, curve: Points, **parameters: float | list[float] | list[list[float]]) -> Model:
        """The curve's ends are trimmed to the image."""
        curve = geometry.apply(self.to_image, geometry.resample(curve, _DRAWN_STEP))
        inside = np.asarray(((curve >= 0) & (curve <= np.subtract(self.size, 1))).all(axis=1))
        trimmed = curve[inside.argmax() : len(curve) - inside[::-1].argmax()]
        return Model(trimmed, {**parameters, "to_image": self.to_image.tolist()})


def fit_models(
    disc: Points, fovea: Points, superior: Points, inferior: Points, size: tuple[int, int], to_image: Affine = _SAME
) -> dict[str, Model]:
    """All four curves, from veins that run from the disc outwards. Veins that span no rows get no spline.

    `to_image` takes the points that are given onto the image of `size`.
    """
    to_frame = about_disc(disc, fovea, _D)
    upper, lower = (no_further(geometry.apply(to_frame, vein), _REACH) for vein in (superior, inferior))
    trace = geometry.resample(np.vstack([upper[::-1], lower]), 1)
    score, rng = closeness(trace, landmarks=32, patience=_D), np.random.default_rng(0)
    level = Canvas(geometry.compose(to_image, geometry.invert(to_frame)), size)

    tilt = _best_tilt(trace, score)
    tilted = Canvas(geometry.compose(level.to_image, tilt), size)
    upright = trace @ tilt[:, :2]

    def tilted_score(curves: Values) -> Values:
        return score(geometry.apply(tilt, curves))

    knots = _fit_spline(upright, tilted_score, rng)
    people = jacobi.least_squares(upright, _rows(upright)) + rng.normal(0, _SERIES_SPREAD, (_INDIVIDUALS, 7))
    series = jacobi.best_series(people, _rows(upright), tilted_score, _SAMPLES, _GENERATIONS, rng)
    start, ends = fit_parabolas(upper / _D, lower / _D), trace[[0, -1]]
    return {
        **({} if knots is None else {"spline": tilted.spline(knots)}),
        "jacobi": tilted.jacobi(series, _rows(upright)),
        "parabola": _fit_parabola({"a": start.single}, ends, score, rng, level),
        "dual_parabola": _fit_parabola(
            {"superior_a": start.superior, "inferior_a": start.inferior}, ends, score, rng, level
        ),
    }


def _rows(points: Points) -> tuple[float, float]:
    return float(points[:, 1].min()), float(points[:, 1].max())


def _best_tilt(trace: Points, score: Score) -> Affine:
    """An arcade is seldom symmetric about the disc-fovea axis: this turns the rows to where a quartic fits it best."""
    tilts = [geometry.similarity(np.zeros(2), np.zeros(2), 1, turn) for turn in _TILTS]
    curves = []
    for tilt in tilts:
        upright = trace @ tilt[:, :2]
        series = jacobi.least_squares(upright, _rows(upright))
        curves.append(geometry.apply(tilt, jacobi.draw_series(series[None], _rows(upright), _SAMPLES)))
    return tilts[int(score(np.concatenate(curves)).argmax())]


def _fit_spline(trace: Points, score: Score, rng: Generator) -> Points | None:
    drawn = spline.draw_from_thirds(trace, _SPLINE_DRAWS, rng)
    drawn[:, 0], drawn[:, -1] = trace[trace[:, 1].argmin()], trace[trace[:, 1].argmax()]
    knots = spline.best_spline(drawn, score, _SAMPLES)
    return None if knots is None else spline.polish_spline(knots, score, _SAMPLES, _SPLINE_STEPS, _INDIVIDUALS, rng)


def _fit_parabola(start: dict[str, float], ends: Points, score: Score, rng: Generator, canvas: Canvas) -> Model:
    """The vertex may leave the disc's centre, as in the Hough search that both papers compare with."""
    openings = _D * np.array(list(start.values())) * rng.lognormal(0, 0.3, (_INDIVIDUALS, len(start)))
    people = np.hstack([rng.normal(0, 0.1 * _D, (_INDIVIDUALS, 2)), openings])
    low, high = _PARABOLA_BOUNDS[:, : people.shape[1]]
    best = bumda(lambda people: score(draw_parabolas(people, ends, 15)), people, low, high, _GENERATIONS, rng)
    curve = draw_parabolas(best[None], ends, _DRAWN_SAMPLES)[0]
    return canvas.model(curve, vertex=best[:2].tolist(), **dict(zip(start, best[2:].tolist(), strict=True)))
