"""The tracer and the registration, on drawn vessel maps whose answer is known."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline import geometry
from pipeline.arcade import gradability
from pipeline.arcade.clarity import check_clarity
from pipeline.arcade.openness import measure_openness
from pipeline.arcade.veins import trace_veins
from pipeline.comparison.registration import compare
from pipeline.comparison.signature import Signature, small_vessel_map
from pipeline.vessels import frame
from pipeline.vessels.frame import VesselMaps

SHAPE = frame.SIZE[::-1]


def parabola(a, half, reach=1.7):
    y = np.linspace(0, np.sqrt(4 * a * reach), 200)
    return frame.DISC + frame.D * np.column_stack([y**2 / (4 * a), half * y])


def true_angle(a):
    return 2 * np.degrees(np.arccos((np.hypot(2 * a, 0.75) - 2 * a) / 0.75))


def drawn(*lines):
    canvas = np.zeros(SHAPE, np.uint8)
    for line, width in lines:
        cv2.polylines(canvas, [np.rint(line * 8).astype(np.int32)], False, 255, width, cv2.LINE_AA, 3)
    return canvas / np.float32(255)


def maps_of(vein, artery=0, inside=None):
    inside = np.ones(SHAPE, bool) if inside is None else inside
    vessel = np.maximum(vein, artery) * inside
    return VesselMaps(np.uint8(200 - 60 * vessel), inside, vessel, vein * inside, vein * inside)


def arcade(a, width=5):
    return drawn((parabola(a, -1), width), (parabola(a, 1), width))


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


def signature(seed, moved=None, traced=0.3, mirror=False):
    """An eye whose small vessels depend on the seed; `moved` displaces everything within the frame."""
    rng = np.random.default_rng(seed)
    twigs = [rng.uniform(0, frame.SIZE) + np.cumsum(np.cumsum(rng.normal(0, 2, (14, 2)), 0), 0) for _ in range(50)]
    moved = np.eye(2, 3) if moved is None else moved
    vessels = cv2.warpAffine(np.maximum(arcade(0.3), drawn(*((twig, 2) for twig in twigs))), moved, frame.SIZE)
    veins = (geometry.apply(moved, parabola(traced, half)) for half in (-1, 1))
    to_frame = geometry.similarity(np.zeros(2), np.zeros(2), 1, mirror=mirror)
    return Signature(small_vessel_map(maps_of(vessels)), to_frame, *veins).to_bytes()


def test_registration_recovers_a_small_turn():
    turn = geometry.similarity(frame.DISC, frame.DISC + 3, 1.03, 0.06)
    match = compare(signature(1), signature(1, turn))
    assert match.reason is None
    assert geometry.apply(match.transform, frame.FOVEA) == pytest.approx(geometry.apply(turn, frame.FOVEA), abs=2)


def test_a_narrowed_eye_still_matches_and_the_transform_cannot_absorb_the_change():
    match = compare(signature(1), signature(1, np.array([[1, 0, 0], [0, 0.87, 0.13 * frame.DISC[1]]])))
    assert match.reason is None
    stretches = np.linalg.svd(match.transform[:, :2], compute_uv=False)
    assert stretches[0] == pytest.approx(stretches[1])


@pytest.mark.parametrize("other", [{"seed": 2}, {"seed": 3}, {"seed": 1, "mirror": True}])
def test_another_eye_with_the_same_arcade_is_set_apart(other):
    match = compare(signature(1), signature(**other))
    assert not match.same_eye and match.transform is None and "another patient" in match.reason


def test_another_branch_or_another_fovea_is_not_comparable():
    assert "different branch" in compare(signature(1), signature(1, traced=0.15)).reason
    assert "fovea" in compare(signature(1), signature(1, geometry.similarity(frame.DISC, frame.DISC, 1.14))).reason
