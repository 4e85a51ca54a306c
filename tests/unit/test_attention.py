"""From findings to attention, for a photo and for an eye."""

from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest

from pipeline.results import Retinopathy
from pipeline.retinopathy.attention import attend, grade_of
from pipeline.retinopathy.eye import Finding, PhotoFinding, judge_eye
from pipeline.retinopathy.grading import score_of
from pipeline.terms import Attention, Kind
from tests.support.results import measured_result

LESIONS = measured_result().retinopathy.regions
SPOTS = np.random.default_rng(0).uniform(200, 800, (12, 1, 2))


def result(score, maculopathy=False, **changes):
    found = Retinopathy(score >= 0.5, score, LESIONS, grade_of(score), maculopathy)
    return measured_result(retinopathy=found, **changes)


def photo(score, unreadable=None, spots=(), disc=(300, 500), **changes):
    found = result(score, **changes)
    attention, reason = attend(found, unreadable)
    found = replace(found, attention=attention, attention_reason=reason, macula_readable=not unreadable)
    return replace(PhotoFinding.of(found), outlines=list(spots), disc=np.array(disc), size=(1000, 1000))


@pytest.mark.parametrize(
    ("found", "unreadable", "attention", "words"),
    [
        (result(0.1), None, "none", "do not add up"),
        (result(0.1), "Too dark.", "retake", "Too dark."),
        (result(0.6), None, "review", "moderate retinopathy: 1 haemorrhage, 2 hard exudates, 3 microaneurysms."),
        (result(0.6), "Too dark.", "review", "moderate"),
        (result(0.6, maculopathy=True), None, "urgent", "fovea"),
        (result(0.8), None, "urgent", "severe"),
        (result(0.95), "Too hazy.", "urgent", "proliferative"),
        (result(0.1, vein_hidden=True), "Too dark.", "review", "covers a major vein"),
    ],
)
def test_a_photo(found, unreadable, attention, words):
    given, reason = attend(found, unreadable)
    assert given == attention and words in reason


def test_a_bad_shot_beside_a_good_one_is_no_retake():
    assert judge_eye([photo(0.45, "Blurred."), photo(0.1)]) == photo(0.1).finding


def test_bad_shots_alone_rule_nothing_out():
    assert judge_eye([photo(0.1, "Blurred.")] * 2) == Finding(Attention.RETAKE, "Blurred.")


def test_an_urgent_photo_is_never_outvoted_in_any_order():
    for photos in permutations([photo(0.0), photo(0.0), photo(0.6, maculopathy=True), photo(0.7), photo(0, "Dark.")]):
        eye = judge_eye(photos)
        assert (eye.attention, eye.maculopathy, eye.suspected, eye.score) == ("urgent", True, True, 0.7)


def test_an_oct_angiogram_does_not_clear_a_failed_photo():
    scan = PhotoFinding(Finding(Attention.NONE, "Not graded."), Kind.OCTA, False)
    assert judge_eye([scan]).attention == "none"
    assert judge_eye([scan, photo(0.1, "Blurred.")]).attention == "retake"


def test_spots_that_stay_while_the_retina_moves_are_dust():
    one, moved = photo(0.6, spots=SPOTS), photo(0.6, spots=SPOTS + 1, disc=(360, 500))
    for eye in (judge_eye([one, moved]), judge_eye([one], fellow_eye=[moved])):
        assert (eye.attention, eye.suspected, eye.grade) == ("none", False, 0) and "dust" in eye.reason


@pytest.mark.parametrize(
    "other",
    [
        photo(0.6, spots=SPOTS + np.array([60, 0]), disc=(360, 500)),
        photo(0.6, spots=SPOTS, disc=(302, 500)),
        photo(0.1, spots=SPOTS[:3], disc=(360, 500)),
    ],
    ids=["they moved with the retina", "nothing moved", "only some are dust"],
)
def test_other_spots_are_believed(other):
    assert judge_eye([photo(0.6, spots=SPOTS), other]).attention == "review"


def test_dust_never_overrules_an_urgent_photo():
    assert judge_eye([photo(0.8, spots=SPOTS), photo(0.8, spots=SPOTS, disc=(360, 500))]).attention == "urgent"


def test_a_small_photo_is_raised_on_less():
    assert [attend(result(0.3), None, small)[0] for small in (False, True)] == ["none", "review"]


def test_the_score_rises_with_each_belief():
    for logits in np.random.default_rng(0).normal(0, 3, (200, 3)):
        assert all(score_of(logits + step) >= score_of(logits) for step in np.eye(3))
        assert (score_of(logits) >= 0.5) == (logits[0] >= 0)
