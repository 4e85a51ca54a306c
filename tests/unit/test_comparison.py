"""Pairs of drawn eyes, whose camera and whose real change are known."""

import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from pipeline.arcade.openness import circle_crossing
from pipeline.comparison import PairedChange, compare
from pipeline.terms import Vein
from tests.support.drawn_eyes import PIXELS_PER_D, photographed, squeezed, through_lens, turned

seeded = settings(derandomize=True, deadline=None, max_examples=8, phases=[Phase.generate])
BASELINE = photographed()


def against_baseline(other, baseline=BASELINE):
    return compare(baseline.to_bytes(), other.to_bytes())


def bearing(trace, point):
    disc, fovea = complex(*trace.disc), complex(*trace.fovea)
    return abs(np.degrees(np.angle((complex(*point) - disc) / (fovea - disc))))


@seeded
@given(st.floats(0, 1), st.floats(-0.15, 0.15), st.floats(0.85, 1.15), st.floats(-0.03, 0.03))
def test_another_view_and_misplaced_landmarks_are_no_change(gaze, tilt, fovea, disc):
    pair = against_baseline(photographed(gaze=gaze, fovea=fovea * np.exp(1j * tilt), disc=disc))
    assert (pair.same_eye, pair.veins) == (True, "both")
    assert abs(pair.change_deg) < 0.8 < pair.threshold_deg < 3


@pytest.mark.parametrize("gaze", [1, 0.1])
@pytest.mark.parametrize("degrees", [-14, -5, -2, 6])
def test_a_turn_is_reported_in_full(gaze, degrees):
    pair = against_baseline(photographed(change=turned(degrees), gaze=gaze))
    assert pair.change_deg == pytest.approx(degrees, abs=0.4 + 0.06 * abs(degrees))
    assert pair.change_deg == pair.superior_change_deg + pair.inferior_change_deg


def test_a_squeeze_is_not_put_down_to_the_camera():
    other = photographed(change=squeezed(0.08))
    before, after = (
        sum(abs(np.angle((circle_crossing(line, s.disc, s.fovea) - s.disc) @ [1, 1j])) for line in s.veins.values())
        for s in (BASELINE, other)
    )
    assert against_baseline(other).change_deg == pytest.approx(np.degrees(after - before), rel=0.12)


def test_a_stretched_picture_with_no_rim_to_show_it_is_no_change():
    pair = against_baseline(replace(photographed(stretch=1.125), round_field=False))
    assert abs(pair.change_deg) < pair.threshold_deg


@pytest.mark.parametrize("fovea", [1, 1.12])
def test_the_drawn_baseline_crosses_the_circle_where_the_change_says(fovea):
    other = photographed(change=turned(-11), gaze=0.4, fovea=fovea)
    pair = against_baseline(other)
    was, now = pair.baseline_trace, pair.followed_trace
    disc, fovea = other.in_image(other.disc), other.in_image(other.fovea)
    assert pair.follows_own_trace and np.allclose([was.disc, was.fovea], [disc, fovea], atol=0.01)
    for vein in Vein:
        drawn, own = np.array(getattr(was, vein).line), other.in_image(other.veins[vein])
        old, new = (circle_crossing(line, disc, fovea) for line in (drawn, own))
        assert bearing(now, new) - bearing(was, old) == pytest.approx(getattr(pair, f"{vein}_change_deg"), abs=0.05)
        assert getattr(was, vein).crossing == pytest.approx(old, abs=0.3)


def test_the_baselines_branch_is_followed_whichever_the_other_photo_chose():
    pair = against_baseline(photographed(branch=True))
    assert (pair.same_eye, pair.follows_own_trace) == (True, False)
    assert abs(pair.change_deg) < 0.3


@pytest.mark.parametrize("swapped", [False, True])
@pytest.mark.parametrize("lost", [["fovea"], ["fovea", "disc"]])
def test_a_photo_without_landmarks_or_trace_borrows_the_others(lost, swapped):
    lost = replace(photographed(change=turned(-5), disc=0.3, fovea=1.3), veins={}, **dict.fromkeys(lost))
    pair = against_baseline(BASELINE, lost) if swapped else against_baseline(lost)
    assert pair.change_deg == pytest.approx(5 if swapped else -5, abs=0.8)


def test_one_hidden_vein_leaves_the_other_half():
    other = photographed(change=turned(-8))
    other.vessels[:100] = 1
    pair = against_baseline(replace(other, veins={}))
    assert (pair.veins, pair.superior_change_deg, pair.baseline_trace.superior) == ("inferior", None, None)
    assert pair.change_deg == pytest.approx(-4, abs=0.7)


@pytest.mark.parametrize("other", [{"seed": 2}, {"seed": 3}, {"right_eye": True}])
def test_another_eye_with_the_same_arcade_is_doubted_even_without_an_angle(other):
    pair = against_baseline(replace(photographed(**other), veins={}))
    assert (pair.same_eye, pair.change_deg, pair.mapping) == (False, None, None)
    assert "another patient" in pair.reason


def test_a_photo_of_another_part_of_the_retina_raises_no_doubt():
    pair = against_baseline(replace(photographed(seed=2), disc=None, fovea=None, veins={}))
    assert (pair.same_eye, pair.change_deg) == (None, None)


def test_a_montage_is_matched_but_not_measured():
    pair = against_baseline(replace(BASELINE, distortion="A montage."))
    assert (pair.same_eye, pair.reason, pair.change_deg) == (True, "A montage.", None)


def test_the_mapping_follows_the_retina_there_and_back():
    pair = against_baseline(photographed(change=turned(-4), gaze=0.3))
    retina = np.array([0.1j, 1, 0.4 + 0.6j, 0.8 - 0.5j, 1.3 + 0.2j])
    here, there = through_lens(retina, 1), through_lens(turned(-4)(retina), 0.3)
    assert pair.mapping.carry(here) == pytest.approx(there, abs=0.012 * PIXELS_PER_D)
    assert pair.mapping.carry_back(pair.mapping.carry(here)) == pytest.approx(here, abs=0.05)


@pytest.mark.parametrize("other", [{}, {"seed": 2}])
def test_a_pair_survives_json(other):
    pair = against_baseline(photographed(**other))
    assert PairedChange.from_json(json.loads(json.dumps(pair.to_json()))) == pair


@settings(seeded, max_examples=20)
@given(st.integers(0, 240), st.integers(0, 192), st.sampled_from([0, 1]), st.booleans())
def test_whatever_is_left_of_a_photo_gives_no_false_change(top, left, blank, as_reference):
    """0 is outside the field, and 1 is retina without vessels."""
    other = replace(BASELINE, vessels=BASELINE.vessels.copy())
    other.vessels[:top], other.vessels[:, :left] = blank, blank
    pair = against_baseline(BASELINE, other) if as_reference else against_baseline(other)
    assert pair.reason or abs(pair.change_deg) < pair.threshold_deg
