from dataclasses import replace
from datetime import UTC, date, datetime, timedelta

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from daemon.verdicts import findings
from daemon.verdicts.arcade import OTHER_VERSION, PRIORS_BEHIND, UNDATED
from daemon.verdicts.identity import TWO_EYES
from daemon.verdicts.photos import FiledPhoto
from daemon.verdicts.timeline import timeline
from db.history.change import classify, fit_slope
from db.terms import Origin
from pipeline.comparison import PairedChange

CLEAR = {"attention": "none", "grade": 0, "suspected": False}
SICK = {"attention": "urgent", "grade": 3, "suspected": True}
BLURRED = {"attention": "retake", "has_signature": False, "reason": "Blurred."}


def photos(*visits):
    """Each is (year, angle, whose eye), and perhaps other fields; one year is one study. The id ends in whose it is."""
    made = []
    for number, (year, angle, person, *others) in enumerate(visits):
        at, key = datetime(year, 1, 1, 9, tzinfo=UTC) + timedelta(minutes=number), number * 1000 + person
        photo = FiledPhoto(key, key, f"{key:09}", year, at, at.date(), at, Origin.PUSHED, True, "one", "L", "colour")
        made.append(replace(photo, angle_deg=angle, **CLEAR | (others[0] if others else {})))
    return made


def pair(reference, other):
    """Unlike views are four times as noisy."""
    if reference.result_id % 1000 != other.result_id % 1000:
        return PairedChange(False, "another eye")
    if other.single_vein:
        return PairedChange(True, change_deg=-5, veins=other.single_vein, threshold_deg=2, noise_sd_deg=0.8)
    if other.angle_deg is None or reference.angle_deg is None:
        return PairedChange(True, "hidden")
    noise, change = 0.5 if reference.view == other.view else 2, other.angle_deg - reference.angle_deg
    return PairedChange(True, change_deg=change, veins="both", threshold_deg=2.4 * noise, noise_sd_deg=noise)


def arcades(made):
    return [visit.arcade for visit in timeline(made, pair)]


def changes(made):
    return [each.change for each in arcades(made)]


def standing(made):
    return findings.standing([(visit.own, visit.finding) for visit in timeline(made, pair)]).attention


def test_change_is_from_the_baseline_so_that_slow_narrowing_adds_up():
    made = photos((2020, 130, 1), (2021, 129.1, 1), (2022, 128.2, 1), (2023, 131.8, 1))
    assert changes(made) == ["baseline", "stable", "narrowed", "widened"]
    assert (arcades(made)[2].change_deg, arcades(made)[2].change_from_previous_deg) == (-1.8, -0.9)


def test_a_change_that_prints_as_the_threshold_is_stable():
    assert (classify(-3.04, 3), classify(-3.06, 3)) == ("stable", "narrowed")


def test_each_comparison_has_its_own_threshold():
    made = photos((2020, 130, 1), (2021, 127, 1, {"view": "disc"}), (2022, 127, 1))
    assert [(each.change, each.threshold_deg) for each in arcades(made)[1:]] == [("stable", 4.8), ("narrowed", 1.2)]


def test_like_views_weigh_most():
    disc, macula = {"view": "disc"}, {"view": "macula"}
    made = photos((2020, 130, 1, macula), (2020, 133, 1, disc), (2021, 132.9, 1, disc))
    assert arcades(made)[1].change_deg == pytest.approx(0.1, abs=0.05)


def test_one_wild_photo_does_not_move_a_visit_nor_does_sending_it_all_twice():
    visit = [(2021, 129.4, 1), (2021, 129.6, 1), (2021, 123.4, 1), (2021, None, 1)]
    once, twice = (arcades(photos((2020, 130, 1), *visit * times))[1] for times in (1, 2))
    assert (once.change, once.change_deg, once.threshold_deg) == ("stable", -0.5, 1.2)
    assert (twice.change, twice.change_deg, twice.threshold_deg) == ("stable", -0.5, 1.2)


def test_two_photos_that_contradict_each_other_raise_no_alarm():
    assert changes(photos((2020, 130, 1), (2021, 129.9, 1), (2021, 123.4, 1))) == ["baseline", "stable"]


def test_a_first_photo_without_an_angle_is_the_baseline_if_a_later_one_can_measure_it():
    made = photos((2020, None, 1), (2021, 124, 1))
    assert changes(made) == ["not_comparable", "baseline"]
    lent = timeline(made, lambda *_: PairedChange(True, change_deg=-6, veins="both", threshold_deg=2, noise_sd_deg=1))
    assert [(each.arcade.change, each.arcade.angle_deg) for each in lent] == [("baseline", 130), ("narrowed", 124)]


def test_where_one_vein_is_hidden_the_other_is_followed_but_gives_no_angle():
    half = arcades(photos((2020, 130, 1), (2021, None, 1, {"single_vein": "inferior"})))[1]
    assert (half.change, half.change_deg, half.veins, half.angle_deg) == ("narrowed", -5, "inferior", None)


@pytest.mark.parametrize(
    ("later", "attention"),
    [
        ((2021, 130, 1), "none"),
        ((2021, None, 1, BLURRED), "urgent"),
        ((2021, 130, 2), "urgent"),
        ((2021, None, 1, {"kind": "fa", "has_signature": False}), "urgent"),
        ((2021, 130, 1, {"acquired_on": None, "acquired_at": None}), "urgent"),
        ((2021, 130, 1, {"acquired_on": date(2020, 1, 1)}), "urgent"),
    ],
)
def test_a_prompt_stands_until_a_later_colour_photo_of_that_eye_is_clear(later, attention):
    assert standing(photos((2020, 130, 1, SICK), later)) == attention


def test_an_undated_finding_is_not_hidden_and_an_unreadable_visit_is_not_clear():
    assert (
        standing(photos((2019, 130, 1, SICK | {"acquired_on": None, "acquired_at": None}), (2021, 130, 1))) == "urgent"
    )
    assert standing(photos((2020, 130, 1), (2021, None, 1, BLURRED))) == "retake"


@pytest.mark.parametrize(
    "wrong", [(2020, 100, 2, SICK), (2020, None, 1, SICK | {"side": None, "reason": "A right eye."})]
)
def test_nothing_of_a_misfiled_photo_enters_the_verdict(wrong):
    made = photos(wrong, (2020, 130, 1), (2020, 131, 1))
    (visit,) = timeline(made, pair)
    assert (list(visit.misfiled), visit.finding.attention, visit.arcade.angle_deg) == (made[:1], "none", 130.5)


def test_of_two_eyes_with_equal_claims_neither_is_believed():
    (visit,) = timeline(photos((2020, 100, 2, SICK), (2020, 130, 1)), pair)
    assert (list(visit.misfiled.values()), visit.finding, visit.arcade.angle_deg) == ([TWO_EYES] * 2, None, None)


def test_a_stranger_is_set_apart_even_with_more_photos():
    assert changes(photos((2020, 130, 1), (2021, 100, 2), (2021, 101, 2))) == ["baseline", "not_comparable"]


def test_a_wrong_first_photo_does_not_poison_the_history():
    made = photos((2019, 100, 2), (2020, 130, 1), (2021, 131, 1), (2022, 115, 1))
    assert changes(made) == ["not_comparable", "baseline", "stable", "narrowed"]
    beside = arcades(photos((2020, 100, 2), (2020, 130, 1), (2021, 131, 1)))
    assert [(each.angle_deg, each.change) for each in beside] == [(130, "baseline"), (131, "stable")]


def test_no_visit_passes_for_a_baseline_that_waits_to_be_reprocessed():
    undated, old = {"acquired_at": None, "acquired_on": None}, {"fingerprint": "old"}
    made = photos((2019, 90, 1, undated), (2020, 140, 1, old), (2021, 130, 1), (2022, 131, 1))
    assert [each.reason for each in arcades(made)] == [OTHER_VERSION, PRIORS_BEHIND, PRIORS_BEHIND, UNDATED]
    made[1] = replace(made[1], is_stuck=True)
    assert changes(made) == ["baseline", "narrowed", "narrowed", "not_comparable"]


def test_an_id_shared_by_many_people_costs_linear_work():
    pairs = set()
    timeline(photos(*((1900 + n, 120, n) for n in range(100))), lambda *both: pairs.add(both) or pair(*both))
    assert len(pairs) <= 1000


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.tuples(st.integers(2015, 2022), st.floats(90, 150), st.integers(1, 3)), min_size=1), st.randoms())
def test_order_is_irrelevant_one_person_is_compared_and_the_figures_add_up(visits, random):
    made = photos(*visits)
    verdicts = timeline(made, pair)
    assert timeline(random.sample(made, len(made)), pair) == verdicts
    compared = [visit.arcade for visit in verdicts if visit.arcade.change != "not_comparable"]
    assert [each.change == "baseline" for each in compared] == [not at for at in range(len(compared))]
    assert len({photo.result_id % 1000 for visit in verdicts for photo in visit.own}) <= 1
    for each in compared[1:]:
        assert f"{each.angle_deg:.1f}" == f"{compared[0].angle_deg + each.change_deg:.1f}"


def test_the_slope_is_least_squares_and_its_interval_covers_the_truth():
    days = [date(2020, 1, 1), date(2020, 9, 1), date(2022, 2, 1), date(2023, 1, 1)]
    years = np.array([(day - days[0]).days / 365.25 for day in days])
    trials = 130 - 2 * years + np.random.default_rng(0).normal(0, 1.5, (500, 4))
    slopes = [fit_slope(list(zip(days, angles.tolist(), strict=True)), 1.5) for angles in trials]
    assert slopes[0].value == pytest.approx(np.polyfit(years, trials[0], 1)[0])
    assert 0.94 <= np.mean([slope.low <= -2 <= slope.high for slope in slopes]) <= 0.99


def test_days_apart_there_is_no_slope_per_year():
    assert fit_slope([(date(2020, 1, 1), 130), (date(2020, 1, 3), 128)], 1) is None
    assert fit_slope([], 1) is None
