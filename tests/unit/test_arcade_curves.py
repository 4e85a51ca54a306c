import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.interpolate import make_interp_spline
from scipy.spatial import KDTree
from scipy.special import jacobi as jacobi_polynomial

from pipeline import geometry
from pipeline.arcade.bumda import bumda
from pipeline.arcade.jacobi import HIGH, LOW, draw_series
from pipeline.arcade.models import fit_models
from pipeline.arcade.scoring import closeness, inlier_weight
from pipeline.arcade.spline import best_spline, draw_from_thirds, draw_splines
from tests.support.arcades import parabolic_eye, placed, placements

seeded = settings(derandomize=True, deadline=None, max_examples=15)
generators = st.integers(0, 2**32).map(np.random.default_rng)
SIZE = (600, 600)
RIGHT_EYE = geometry.similarity(np.zeros(2), np.array([480, 300]), 200, 0.1, mirror=True)


def distances(points, line):
    return KDTree(geometry.resample(line, 0.2)).query(points)[0]


def random_knots(rng):
    return np.column_stack([rng.uniform(0, 100, 5), np.arange(5) * 25 + rng.integers(-10, 10, 5)])


@seeded
@given(generators)
def test_the_spline_is_scipys(rng):
    knots = random_knots(rng)
    x, y = draw_splines(knots[None], 30)[0].T
    assert x == pytest.approx(make_interp_spline(knots[:, 1], knots[:, 0], k=2)(y))
    assert y[[0, -1]] == pytest.approx(knots[[0, -1], 1])


@seeded
@given(generators)
def test_the_series_is_a_sum_of_jacobi_polynomials(rng):
    series = rng.uniform(LOW, HIGH)
    x, y = draw_series(series[None], (100, 300), 30)[0].T
    expected = sum(series[degree] * jacobi_polynomial(degree, *series[5:])((y - 200) / 100) for degree in range(5))
    assert x == pytest.approx(expected, abs=1e-6)


def test_knots_come_evenly_from_the_thirds_however_crowded_one_is():
    rows = np.concatenate([np.arange(300), np.full(5000, 20)])
    thirds = draw_from_thirds(np.column_stack([rows, rows]), 600, np.random.default_rng(0))[..., 1] // 100
    counts = (thirds[..., None] == np.arange(3)).sum(axis=1)
    assert counts.min() == 1
    assert counts.mean(axis=0) == pytest.approx(5 / 3, abs=0.1)


def test_knots_on_one_row_give_no_spline():
    assert best_spline(np.ones((3, 5, 2)), inlier_weight(np.ones((9, 9))), 10) is None


@seeded
@given(generators)
def test_inlier_weight_is_the_sum_within_15_px(rng):
    weights = rng.random((125, 110))
    knots = random_knots(rng)
    knots[:, 0] = 0.3 * knots[:, 0] + 0.02 * (knots[:, 1] - 50) ** 2
    curve = draw_splines(knots[None] + 10, 40)
    near = distances(np.argwhere(weights >= 0)[:, ::-1], curve[0]) <= 15
    assert inlier_weight(weights)(curve)[0] == pytest.approx(weights.ravel()[near].sum(), rel=0.02)


def test_closeness_charges_for_distance_and_for_stopping_short():
    line = np.column_stack([np.zeros(101), np.arange(101)])
    curves = np.array([line, line + np.array([30, 0]), line / 2])
    assert -closeness(line, 101, patience=200)(curves) == pytest.approx([0, 60, 12.6], abs=0.5)
    assert -closeness(line, 101, patience=10)(curves)[1] == pytest.approx(40, abs=0.5)


def test_bumda_finds_the_peak_within_its_bounds_and_never_loses_its_best():
    rng, bests = np.random.default_rng(0), []

    def fitness(people):
        scores = -np.linalg.norm(people - [50, -120, 230], axis=1)
        bests.append(scores.max())
        return scores

    best = bumda(fitness, rng.uniform(-200, 200, (200, 3)), -200, 200, 40, rng)
    assert best == pytest.approx([50, -120, 200], abs=4)
    assert bests == sorted(bests)


@seeded
@given(st.floats(0.08, 0.5), placements)
def test_every_model_follows_a_parabola_from_end_to_end(a, affine):
    affine[:, 2] += 4000
    disc, fovea, superior, inferior = parabolic_eye(a, a, affine, reach=1)
    models, px = fit_models(disc, fovea, superior, inferior, (12000, 12000)), geometry.scale_of(affine) / 200
    assert list(models) == ["spline", "jacobi", "parabola", "dual_parabola"]
    trace = np.vstack([superior[::-1], inferior]) / px
    for model in models.values():
        assert distances(model.curve / px, trace).mean() < 1.5
        assert np.hypot(*(model.curve[[0, -1]] / px - trace[[0, -1]]).T).max() < 15
    assert models["parabola"].parameters["a"] == pytest.approx(200 * a, rel=0.04)


def test_the_dual_parabola_tells_the_halves_apart():
    parameters = fit_models(*parabolic_eye(0.25, 0.1, RIGHT_EYE), SIZE)["dual_parabola"].parameters
    assert (parameters["superior_a"], parameters["inferior_a"]) == pytest.approx((50, 20), rel=0.08)


def test_spline_and_series_follow_a_flat_arcade_that_no_parabola_can():
    y = np.linspace(0, 0.7, 100)
    half = np.column_stack([(y / 0.7) ** 4, y])
    disc, fovea, superior, inferior = placed(RIGHT_EYE, half * [1, -1], half)
    trace = np.vstack([superior[::-1], inferior])
    models = fit_models(disc, fovea, superior, inferior, SIZE)
    errors = {name: distances(model.curve, trace).mean() for name, model in models.items()}
    assert max(errors["spline"], errors["jacobi"]) < 2.5 < errors["parabola"]


def test_the_parameters_redraw_the_curves():
    models = fit_models(*parabolic_eye(0.25, 0.1, RIGHT_EYE), SIZE)
    spline, series, parabola, _ = (json.loads(json.dumps(model.parameters)) for model in models.values())
    y = np.linspace(-300, 300, 200)
    redrawn = {
        "spline": draw_splines(np.array([spline["knots"]]), 200)[0],
        "jacobi": draw_series(
            np.array([[*series["coefficients"], series["alpha"], series["beta"]]]), series["rows"], 200
        )[0],
        "parabola": np.column_stack([y**2 / (4 * parabola["a"]), y]) + parabola["vertex"],
    }
    for name, curve in redrawn.items():
        to_image = np.array(models[name].parameters["to_image"])
        assert distances(models[name].curve, geometry.apply(to_image, curve)).max() < 0.2


def test_fits_repeat_exactly_and_end_inside_the_image():
    first, second = (fit_models(*parabolic_eye(0.25, 0.25, RIGHT_EYE), (600, 420)) for _ in range(2))
    for name, model in first.items():
        np.testing.assert_array_equal(model.curve, second[name].curve)
        assert 410 < model.curve[:, 1].max() <= 419


@pytest.mark.parametrize("ends", [([0, -1], [0, 1]), ([1, 0], [1, 0]), ([-1, -0.5], [-1, 0.5]), ([1, 1], [0.2, 1])])
def test_veins_unlike_an_arcade_still_give_finite_curves(ends):
    models = fit_models(*placed(RIGHT_EYE, *([[0, 0], end] for end in ends)), SIZE)
    assert len(models) >= 3
    assert all(np.isfinite(model.curve).all() for model in models.values())
