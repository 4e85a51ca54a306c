"""A reviewer's corrections, on a drawn eye."""

from dataclasses import replace

import numpy as np
import pytest

from pipeline.comparison import compare
from pipeline.comparison.corrections import branches, remeasure
from pipeline.terms import Vein
from tests.support.drawn_eyes import photographed, through_lens, turned, vessels_of

PHOTO = photographed()
SIGNATURE = PHOTO.to_bytes()
MAIN, _, BRANCH = (through_lens(line, 1) for line in vessels_of(1)[0])
DISC, FOVEA = through_lens(np.array([0j, 1]), 1)


def angle(signature=SIGNATURE, **corrections):
    return remeasure(signature, **corrections).openness.angle_deg


def on_branch():
    return angle(photographed(branch=True).to_bytes())


def test_one_click_near_a_branch_chooses_it_and_leaves_the_other_vein():
    plain, clicked = remeasure(SIGNATURE), remeasure(SIGNATURE, superior_points=[BRANCH[110] + 5])
    assert clicked.openness.angle_deg == pytest.approx(on_branch(), abs=0.5)
    assert clicked.openness.angle_deg < plain.openness.angle_deg - 15
    assert clicked.arcade.inferior == pytest.approx(plain.arcade.inferior)


def test_a_click_beside_the_vein_makes_no_detour():
    plain, clicked = (remeasure(SIGNATURE, superior_points=[MAIN[100] - off]).openness for off in (0, 20))
    assert clicked.superior_tortuosity == pytest.approx(plain.superior_tortuosity, abs=0.002)
    assert clicked.angle_deg == pytest.approx(plain.angle_deg, abs=0.1)


def test_the_other_branch_is_offered_and_can_be_taken_back():
    offered = branches(SIGNATURE)
    assert offered[Vein.INFERIOR] == [] and len(offered[Vein.SUPERIOR]) == 1
    changed = remeasure(SIGNATURE, superior_points=offered[Vein.SUPERIOR][0])
    assert changed.openness.angle_deg == pytest.approx(on_branch(), abs=0.5)
    (back,) = branches(changed.signature)[Vein.SUPERIOR]
    assert angle(changed.signature, superior_points=back) == pytest.approx(angle(), abs=0.5)


@pytest.mark.parametrize("as_reference", [True, False])
def test_a_pair_follows_the_corrected_vein(as_reference):
    corrected = remeasure(SIGNATURE, superior_points=[BRANCH[110]]).signature
    other = photographed(change=turned(-6)).to_bytes()
    pair = compare(corrected, other) if as_reference else compare(other, corrected)
    assert abs(pair.change_deg) == pytest.approx(6, abs=1)
    assert pair.follows_own_trace != as_reference
    assert np.linalg.norm(BRANCH - pair.followed_trace.superior.crossing, axis=1).min() < 20


@pytest.mark.parametrize("right_eye", [False, True])
@pytest.mark.parametrize("found", [True, False])
def test_moved_landmarks_give_the_angle_that_right_ones_would_have(found, right_eye):
    right = photographed(right_eye=right_eye)
    wrong = photographed(disc=0.06j, fovea=1.2 - 0.1j, right_eye=right_eye)
    wrong = wrong if found else replace(wrong, disc=None, fovea=None, veins={})
    disc, fovea = right.in_image(right.disc), right.in_image(right.fovea)
    moved = remeasure(wrong.to_bytes(), disc, fovea)
    assert np.allclose([moved.disc, moved.fovea], [disc, fovea])
    assert moved.openness.angle_deg == pytest.approx(angle(), abs=0.6)
    assert moved.arcade.superior_crossing[1] < disc[1]
    assert compare(right.to_bytes(), moved.signature).change_deg == pytest.approx(0, abs=0.5)


def test_a_hidden_vein_is_led_by_points():
    hidden = photographed()
    hidden.vessels[:90] = hidden.vessels[:90].clip(0, 1)
    signature = replace(hidden, veins={}).to_bytes()
    assert "mark points" in remeasure(signature)
    assert "mark points" in remeasure(signature, superior_points=MAIN[[60]])
    assert angle(signature, superior_points=MAIN[105:40:-12]) == pytest.approx(angle(), abs=2)


@pytest.mark.parametrize(
    ("correction", "says"),
    [
        ({"fovea": DISC}, "close together"),
        ({"fovea": [np.nan, 5]}, "close together"),
        ({"inferior_points": [MAIN[100]]}, "No single vein"),
        ({"superior_points": [MAIN[100], through_lens(0.8 - 0.2j, 1)]}, "No single vein"),
        ({"superior_points": [[1e9, 0]]}, "Mark the superior vein"),
    ],
)
def test_an_impossible_correction_gets_a_reason(correction, says):
    assert says in remeasure(SIGNATURE, **correction)
