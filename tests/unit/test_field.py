import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline import geometry
from pipeline.field import find_field, restore_aspect


def lit_circle(size, centre, radius, border=0):
    pixels = np.full((size[1], size[0], 3), border, np.uint8)
    return cv2.circle(pixels, centre, radius, (170, 80, 30), -1)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.integers(150, 900), st.floats(0.72, 1.1), st.floats(1.05, 1.5), st.sampled_from([0, 12, 255]))
def test_finds_the_circle_however_it_is_cut_and_framed(radius, height, width, border):
    size = (int(2 * radius * width), int(2 * radius * height))
    centre = (size[0] // 2, size[1] // 2)
    field = find_field(lit_circle(size, centre, radius, border))
    assert field.diameter == pytest.approx(2 * radius, rel=0.015)
    assert field.centre == pytest.approx(centre, abs=0.015 * radius)
    assert field.is_round


def test_text_in_the_border_and_a_shadow_on_the_rim_do_not_move_it():
    pixels = lit_circle((900, 700), (450, 350), 330)
    cv2.putText(pixels, "DOE^JANE 2025-01-01", (5, 60), cv2.FONT_HERSHEY_SIMPLEX, 0.9, (255, 255, 255), 2)
    cv2.circle(pixels, (800, 350), 150, (0, 0, 0), -1)
    field = find_field(pixels)
    assert field.diameter == pytest.approx(660, abs=6)
    assert field.centre == pytest.approx([450, 350], abs=4)


@pytest.mark.parametrize("level", [0, 200])
def test_a_picture_without_a_border_is_all_field(level):
    field = find_field(np.full((300, 400, 3), level, np.uint8))
    assert field.area_px == pytest.approx(300 * 400, rel=0.01)
    assert not field.is_round


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.sampled_from([0.6, 0.9, 1.125, 1.5]), st.floats(0.85, 1.1), st.booleans())
def test_an_elliptical_field_is_made_round_again(stretch, height, shadow):
    pixels = lit_circle((800, int(660 * height)), (400, int(330 * height)), 330)
    cv2.circle(pixels, (720, 200), 170 * shadow, (0, 0, 0), -1)
    assert restore_aspect(pixels)[0] is pixels
    restored, field = restore_aspect(cv2.resize(pixels, None, fx=1, fy=stretch))
    assert restored.shape[0] / restored.shape[1] == pytest.approx(pixels.shape[0] / 800, rel=0.005)
    assert field.stretch == pytest.approx(1, abs=0.005)


def test_a_view_is_zero_outside_the_field_and_nowhere_else():
    pixels = lit_circle((600, 600), (300, 300), 280, border=9)
    pixels[280:320, 280:320] = 0
    field = find_field(pixels)
    inside = field.view(pixels, field.to_square(100), (100, 100)).all(axis=2)
    assert inside[50, 50] and inside[50, 3] and not inside[10, 10]


@pytest.mark.parametrize("scale", [0.13, 0.4, 1.7])
def test_warping_puts_a_spot_where_the_map_says(scale):
    pixels = cv2.circle(np.zeros((801, 803), np.uint8), (500, 300), 14, 255, -1)
    affine = geometry.similarity(np.array([480, 310]), np.array([70, 70]), scale, 0.4, mirror=True)
    moments = cv2.moments(geometry.warp(pixels, affine, (140, 140)))
    found = np.array([moments["m10"], moments["m01"]]) / moments["m00"]
    assert found == pytest.approx(geometry.apply(affine, np.array([500, 300])), abs=0.1)


def test_a_scan_of_bright_threads_on_black_is_all_field():
    noise = cv2.GaussianBlur(np.random.default_rng(0).normal(size=(400, 400)), (0, 0), 2)
    field = find_field(np.dstack([np.uint8(220 * (noise > 0))] * 3))
    assert field.area_px > 0.95 * 400**2 and not field.is_round
