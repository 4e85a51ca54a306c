"""The tracer, on drawn vessel maps whose answer is known."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.arcade import gradability
from pipeline.arcade.clarity import check_clarity
from pipeline.arcade.openness import measure_openness
from pipeline.arcade.veins import trace_veins
from pipeline.terms import Vein
from pipeline.vessels import frame
from tests.support.vessel_maps import SHAPE, arcade, drawn, maps_of, parabola, true_angle


def angle(maps):
    return measure_openness(frame.DISC, frame.FOVEA, *(vein.line for vein in trace_veins(maps))).angle_deg


def refusals(maps):
    return [gradability.check_vein(which, vein, maps) for which, vein in zip(Vein, trace_veins(maps), strict=True)]


def fading_at(radius):
    superior = parabola(0.3, -1)
    superior = superior[np.linalg.norm(superior - frame.DISC, axis=1) < radius * frame.D]
    return maps_of(drawn((superior, 5), (parabola(0.3, 1), 5)))


@settings(max_examples=10, derandomize=True, deadline=None)
@given(st.floats(0.12, 0.6))
def test_the_angle_of_a_drawn_parabola(a):
    assert angle(maps_of(arcade(a))) == pytest.approx(true_angle(a), abs=0.7)


def test_keeps_to_the_wide_vein_past_a_thin_branch_a_wider_artery_and_a_gap():
    veins = np.maximum(arcade(0.35), arcade(0.14, width=1))
    veins[:, 110:118] = 0
    maps = maps_of(veins, arcade(0.22, width=7))
    assert angle(maps) == pytest.approx(true_angle(0.35), abs=0.7)
    assert refusals(maps) == [None, None]


@pytest.mark.parametrize("contrast", [1, 0.25])
def test_blur_is_refused_whatever_the_contrast_or_the_grain(contrast):
    maps = maps_of(np.maximum.reduce([arcade(a, width=4) for a in (0.05, 0.15, 0.35)]))
    grain = np.random.default_rng(0).normal(0, 1, SHAPE)
    sharp, blurred = (np.uint8(cv2.GaussianBlur(maps.green, (0, 0), blur) * contrast + grain) for blur in (0.8, 6))
    assert check_clarity(replace(maps, green=sharp)) is None
    assert "blurred" in check_clarity(replace(maps, green=blurred))


def test_an_artery_that_hides_half_the_vein_at_the_circle_does_not_push_the_trace_aside():
    vein, line = arcade(0.35), parabola(0.35, 1)
    at_circle = np.abs(np.linalg.norm(line - frame.DISC, axis=1) - 0.75 * frame.D) < 7
    artery = drawn((line[at_circle] + [4, -2], 6))
    assert angle(maps_of(vein * (1 - artery), artery)) == pytest.approx(angle(maps_of(vein)), abs=0.3)


@pytest.mark.parametrize(("width", "uncertain"), [(5, True), (2, False)])
def test_a_fork_of_like_branches_gets_an_angle_and_says_that_it_is_uncertain(width, uncertain):
    maps = maps_of(np.maximum(arcade(0.32), arcade(0.15, width=width)))
    assert refusals(maps) == [None, None]
    assert [vein.uncertain for vein in trace_veins(maps)] == [uncertain] * 2


def test_a_wider_vein_close_to_the_macula_beats_the_one_that_the_network_expects():
    outer = arcade(1.2, width=3)
    maps = replace(maps_of(np.maximum(outer, arcade(0.06, width=5))), arcade=cv2.dilate(outer, np.ones((5, 5))))
    assert angle(maps) == pytest.approx(true_angle(0.06), abs=1)


def test_a_vein_that_fades_well_before_the_circle_is_refused():
    superior, inferior = refusals(fading_at(0.55))
    assert "cannot be followed" in superior and inferior is None


def test_a_vein_that_fades_just_short_of_the_circle_is_carried_on_to_it():
    assert refusals(fading_at(0.71)) == [None, None]
    assert angle(fading_at(0.71)) == pytest.approx(true_angle(0.3), abs=1)


def test_a_vein_that_leaves_the_field_is_refused():
    inside = np.ones(SHAPE, bool)
    inside[:150] = False
    assert "leaves the photo" in refusals(maps_of(arcade(0.3), inside=inside))[0]


def test_no_retake_is_advised_where_a_membrane_covers_the_vein():
    maps = fading_at(0.35)
    maps.inside[:, :55] = False  # the disc is near the rim, as in any view of the macula
    for x in range(80, 200, 30):
        cv2.line(maps.green, (x, 90), (x - 15, 190), 255, 12)
    assert "membrane" in refusals(maps)[0] and "Retake" not in refusals(maps)[0]


def test_a_vein_that_the_network_sees_along_a_mere_edge_is_refused():
    maps = maps_of(arcade(0.3))
    shadow = cv2.fillPoly(np.full(SHAPE, 200, np.uint8), [np.int32([*parabola(0.3, -1), (0, 0)])], 140)
    assert "cannot be followed" in refusals(replace(maps, green=shadow))[0]


@pytest.mark.parametrize(
    ("bright", "dark_veins", "found"), [(True, False, True), (False, True, True), (False, False, False)]
)
def test_a_disc_must_be_bright_or_have_plain_veins(bright, dark_veins, found):
    maps = maps_of(arcade(0.3))
    green = maps.green if dark_veins else np.full(SHAPE, 200, np.uint8)
    maps = replace(maps, green=cv2.circle(green, (84, 240), 32, 255 if bright else 200, -1))
    assert (gradability.check_disc(maps, trace_veins(maps)) is None) == found


@settings(max_examples=12, derandomize=True, deadline=None)
@given(st.floats(0, 1.2), st.integers(0, 470), st.integers(0, 380))
def test_whatever_is_left_of_the_veins_and_the_field_gets_a_verdict(reach, top, left):
    inside = np.ones(SHAPE, bool)
    inside[:top], inside[:, :left] = False, False
    maps = maps_of(drawn(*((parabola(0.3, half, reach + 1e-3), 5) for half in (-1, 1))), inside=inside)
    gradability.check_disc(maps, trace_veins(maps))
    if reach < 0.15 or top > 170 or left > 200:
        assert refusals(maps)[0]
