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
from pipeline.vessels import frame
from tests.support.vessel_maps import SHAPE, arcade, drawn, maps_of, parabola, true_angle


def angle(maps):
    return measure_openness(frame.DISC, frame.FOVEA, *(vein.line for vein in trace_veins(maps))).angle_deg


@settings(max_examples=10, derandomize=True, deadline=None)
@given(st.floats(0.12, 0.6))
def test_the_angle_of_a_drawn_parabola(a):
    assert angle(maps_of(arcade(a))) == pytest.approx(true_angle(a), abs=0.7)


def test_keeps_to_the_wide_vein_past_a_thin_branch_a_wider_artery_and_a_gap():
    veins = np.maximum(arcade(0.35), arcade(0.14, width=1))
    veins[:, 110:118] = 0
    maps = maps_of(veins, arcade(0.22, width=7))
    assert angle(maps) == pytest.approx(true_angle(0.35), abs=0.7)
    assert [gradability.check_vein("", vein) for vein in trace_veins(maps)] == [None, None]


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


def test_two_equal_branches_are_refused():
    superior, _ = trace_veins(maps_of(np.maximum(arcade(0.32), arcade(0.19))))
    assert "branches of like size" in gradability.check_vein("superior", superior)


def test_a_vein_that_fades_before_the_circle_is_refused():
    superior, inferior = trace_veins(maps_of(drawn((parabola(0.3, -1, reach=0.2), 5), (parabola(0.3, 1), 5))))
    assert "cannot be followed" in gradability.check_vein("superior", superior)
    assert gradability.check_vein("inferior", inferior) is None


def test_a_vein_that_leaves_the_field_is_refused():
    inside = np.ones(SHAPE, bool)
    inside[:150] = False
    superior, _ = trace_veins(maps_of(arcade(0.3), inside=inside))
    assert "leaves the photo" in gradability.check_vein("superior", superior)
