from dataclasses import asdict

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline import geometry
from pipeline.arcade.openness import circle_crossing, measure_openness
from pipeline.arcade.polylines import split_at_disc
from tests.support.arcades import UNPLACED, exact_angle, half_parabola, parabolic_eye, placed, placements

seeded = settings(derandomize=True, deadline=None, max_examples=30)
openings = st.floats(0.03, 1)


@seeded
@given(openings, openings, placements)
def test_exact_parabolas_give_their_exact_measures(above, below, affine):
    disc, fovea, superior, inferior = parabolic_eye(above, below, affine)
    found = measure_openness(disc, fovea, superior, inferior)
    both = np.array([above, below])
    assert found.angle_deg == pytest.approx(exact_angle(both).mean(), abs=0.01)
    assert [found.superior_angle_deg, found.inferior_angle_deg] == pytest.approx(exact_angle(both) / 2, abs=0.01)
    assert found.fovea_line_angle_deg == pytest.approx(np.degrees(np.arctan(2 * np.sqrt(both))).sum(), abs=0.01)
    assert [found.superior_parabola_openness, found.inferior_parabola_openness] == pytest.approx(both, rel=0.002)
    assert both.min() * 0.998 <= found.parabola_openness <= both.max() * 1.002
    assert found.area_d2 == pytest.approx(4 / 3 * np.sqrt(both).sum(), rel=0.001)


@pytest.mark.parametrize("a", [0.15, 0.3, 0.8])
def test_slope_variation_is_the_turning_between_the_crossings(a):
    height = 0.75 * np.sin(np.radians(exact_angle(a) / 2))
    turning = 2 * np.degrees(np.arctan(height / (2 * a)))
    assert measure_openness(*parabolic_eye(a, a)).slope_variation_deg == pytest.approx(turning, rel=0.1)


def test_what_lies_far_beyond_the_circle_changes_no_measure_of_shape():
    superior, inferior = half_parabola(0.2, -1), half_parabola(0.3, 1)
    for vein in (superior, inferior):
        vein[:, 1] *= 1 - 0.5 * vein[:, 0] ** 2
    views = [[vein[np.hypot(*vein.T) < reach] for vein in (superior, inferior)] for reach in (0.95, 9)]
    near, far = (measure_openness(*placed(UNPLACED, *veins)) for veins in views)
    for name in ("slope_variation_deg", "parabola_openness", "inferior_parabola_openness"):
        assert getattr(near, name) == pytest.approx(getattr(far, name), rel=0.002)


def measure_wavy_eye(affine):
    superior, inferior = half_parabola(0.2, -1), half_parabola(0.11, 1)
    superior[:, 1] += 0.03 * np.sin(14 * superior[:, 0])
    disc, fovea, superior, inferior = placed(affine, superior, inferior)
    return measure_openness(
        *(disc, fovea, superior, inferior),
        arteries=parabolic_eye(0.08, 0.08, affine)[2:],
        widths_px=np.array([0.03, 0.04]) * geometry.scale_of(affine),
    )


@seeded
@given(placements, st.sampled_from([1, -1]))
def test_no_measure_depends_on_mirror_turn_or_scale(affine, upright):
    assert asdict(measure_wavy_eye(affine * upright)) == pytest.approx(asdict(measure_wavy_eye(UNPLACED)), rel=1e-6)


def test_arteries_and_widths_are_measured_when_given():
    found = measure_wavy_eye(200 * UNPLACED)
    assert found.artery_angle_deg == pytest.approx(exact_angle(0.08), abs=0.01)
    assert (found.superior_width_d, found.inferior_width_d) == pytest.approx((0.03, 0.04))
    bare = measure_openness(*parabolic_eye(0.2, 0.2))
    assert (bare.artery_angle_deg, bare.superior_width_d) == (None, None)


def test_tortuosity_is_length_over_chord():
    turns = np.linspace(0, np.pi, 300)
    semicircle = 0.375 * np.column_stack([np.sin(turns), np.cos(turns) - 1])
    found = measure_openness(*placed(UNPLACED, np.vstack([semicircle, [0, -0.9]]), [[0, 0], [1, 1]]))
    assert (found.superior_tortuosity, found.inferior_tortuosity) == pytest.approx((np.pi / 2, 1), rel=0.005)


@pytest.mark.parametrize("inferior", [[[0, 0], [0.5, 0.5]], [[0.1, 0.1]], [[0.8, 0.8], [1, 1]], [[0, 0], [0, 0]]])
def test_no_angle_unless_both_veins_cross_the_circle(inferior):
    assert measure_openness(*placed(UNPLACED, half_parabola(0.2, -1), inferior)) is None


def test_short_vessels_lose_only_the_measures_that_they_do_not_reach():
    found = measure_openness(*parabolic_eye(0.2, 0.2, reach=0.8), arteries=parabolic_eye(0.1, 0.1, reach=0.3)[2:])
    assert found.angle_deg == pytest.approx(exact_angle(0.2), abs=0.01)
    assert (found.fovea_line_angle_deg, found.area_d2, found.artery_angle_deg) == (None, None, None)


def test_the_angle_is_taken_through_the_fovea_and_may_pass_180():
    assert measure_openness(*placed(UNPLACED, [[0, 0], [-1, -1]], [[0, 0], [0, 1]])).angle_deg == pytest.approx(225)


def test_a_vein_on_the_wrong_side_has_a_negative_half_angle():
    found = measure_openness(*placed(UNPLACED, [[0, 0], [1, 1]], [[0, 0], [0, 1]]))
    assert (found.superior_angle_deg, found.inferior_angle_deg) == pytest.approx((-45, 90))


def test_the_first_crossing_counts():
    line = np.array([[10, 20], [10, 120], [40, 20], [200, 20]])
    assert circle_crossing(line, np.array([10, 20]), np.array([110, 20])) == pytest.approx([10, 95])


@seeded
@given(placements, st.sampled_from([1, -1]))
def test_a_curve_splits_into_its_halves_whichever_way_it_runs(affine, direction):
    disc, fovea, superior, inferior = parabolic_eye(0.2, 0.1, affine)
    halves = split_at_disc(np.vstack([superior[:0:-1], inferior])[::direction], disc, fovea)
    np.testing.assert_allclose(halves, [superior, inferior])
