from dataclasses import replace
from datetime import UTC, date, datetime

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from db.history.change import CHANGE_THRESHOLD_DEG, NOISE_SD_DEG, classify, fit_slope
from db.history.timeline import MOST_REFERENCES_TRIED, OTHER_VERSION, UNDATED, FiledPhoto, Timeline, Verdict
from db.names import fold


def photos(*visits):
    """Each visit is (year, angle, whose eye); one year is one study. The result's id ends in whose it is."""
    made = []
    for number, (year, angle, person) in enumerate(visits):
        at = datetime(year, 1, 1, 9, number % 60, tzinfo=UTC)
        made.append(FiledPhoto(number * 1000 + person, year, at, at.date(), "one", "L", angle, None, None, None))
    return made


def match(reference, other):
    return Verdict() if reference % 1000 == other % 1000 else Verdict("another eye", same_eye=False)


def changes(made):
    return [sitting.change for sitting in Timeline(made, match).sittings]


def test_change_is_from_the_baseline_so_that_slow_narrowing_adds_up():
    step = 0.7 * CHANGE_THRESHOLD_DEG
    made = photos((2020, 130, 1), (2021, 130 - step, 1), (2022, 130 - 2 * step, 1), (2023, 130 + 2 * step, 1))
    assert changes(made) == ["baseline", "stable", "narrowed", "widened"]
    third = Timeline(made, match).sittings[2]
    assert (third.change_deg, third.change_from_previous_deg) == pytest.approx((-2 * step, -step))


def test_a_change_that_prints_as_the_threshold_is_stable():
    assert classify(-CHANGE_THRESHOLD_DEG - 0.04) == "stable"
    assert classify(-CHANGE_THRESHOLD_DEG - 0.06) == "narrowed"


def test_a_visit_is_the_median_of_its_matching_photos():
    made = photos((2020, 130, 1), (2021, 128, 1), (2021, 90, 2), (2021, 129, 1), (2021, 150, 1), (2021, None, 1))
    visit = Timeline(made, match).sittings[1]
    assert (visit.angle_deg, len(visit.counted), visit.shown.angle_deg, visit.mismatch) == (129, 3, 129, False)


@pytest.mark.parametrize(("angle", "person", "stands"), [(130, 1, False), (None, 1, True), (130, 2, True)])
def test_a_prompt_for_review_is_cleared_only_by_a_measured_photo_of_that_eye(angle, person, stands):
    first, second = photos((2020, 130, 1), (2021, angle, person))
    assert Timeline([replace(first, suspected=True), replace(second, suspected=False)], match).suspected() is stands
    assert Timeline([replace(first, suspected=False), replace(second, suspected=True)], match).suspected() is True
    assert Timeline([first, second], match).suspected() is None


def test_a_stranger_is_set_apart_even_with_more_photos():
    made = photos((2020, 130, 1), (2021, 100, 2), (2021, 101, 2))
    assert changes(made) == ["baseline", "not_comparable"]
    assert Timeline(made, match).sittings[1].mismatch


def test_a_wrong_first_photo_does_not_poison_the_history():
    made = photos((2019, 100, 2), (2020, 130, 1), (2021, 131, 1), (2022, 115, 1))
    assert changes(made) == ["not_comparable", "baseline", "stable", "narrowed"]


def test_a_wrong_first_photo_beside_a_right_one_leaves_the_baseline_right():
    timeline = Timeline(photos((2020, 100, 2), (2020, 130, 1), (2021, 131, 1)), match)
    assert [(sitting.angle_deg, sitting.change) for sitting in timeline.sittings] == [
        (130, "baseline"),
        (131, "stable"),
    ]


def test_undated_and_outdated_photos_stay_out():
    first, second, third, fourth = photos((2019, 90, 1), (2020, 100, 1), (2021, 130, 1), (2022, 131, 1))
    made = [replace(first, acquired_at=None, acquired_on=None), replace(second, fingerprint="old"), third, fourth]
    assert [(sitting.reason, sitting.change_deg) for sitting in Timeline(made, match).sittings] == [
        (OTHER_VERSION, None),
        (None, None),
        (None, 1),
        (UNDATED, None),
    ]


def test_an_id_shared_by_many_people_costs_a_bounded_number_of_registrations():
    pairs = set()
    made = photos(*((1900 + number, 120, number) for number in range(100)))
    Timeline(made, lambda *pair: pairs.add(pair) or match(*pair))
    assert len(pairs) <= MOST_REFERENCES_TRIED * 100


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.tuples(st.integers(2015, 2022), st.floats(90, 150), st.integers(1, 3)), min_size=1), st.randoms())
def test_arrival_order_is_irrelevant_and_only_one_persons_photos_are_compared(visits, random):
    made = photos(*visits)
    sittings = Timeline(made, match).sittings
    assert Timeline(random.sample(made, len(made)), match).sittings == sittings
    compared = [sitting for sitting in sittings if sitting.change != "not_comparable"]
    assert [sitting.change == "baseline" for sitting in compared] == [True] + [False] * (len(compared) - 1)
    assert len({photo.result_id % 1000 for sitting in compared for photo in sitting.counted}) == 1


def test_the_slope_is_least_squares_and_its_interval_covers_the_truth():
    days = [date(2020, 1, 1), date(2020, 9, 1), date(2022, 2, 1), date(2023, 1, 1)]
    years = np.array([(day - days[0]).days / 365.25 for day in days])
    trials = 130 - 2 * years + np.random.default_rng(0).normal(0, NOISE_SD_DEG, (500, 4))
    slopes = [fit_slope(list(zip(days, angles.tolist(), strict=True))) for angles in trials]
    assert slopes[0].value == pytest.approx(np.polyfit(years, trials[0], 1)[0])
    assert 0.94 <= np.mean([slope.low <= -2 <= slope.high for slope in slopes]) <= 0.99


def test_days_apart_there_is_no_slope_per_year():
    assert fit_slope([(date(2020, 1, 1), 130), (date(2020, 1, 3), 128)]) is None
    assert fit_slope([]) is None


def test_names_fold_as_people_type_them():
    assert fold("O'Brien-Müller^José") == "obrien muller jose"
    assert fold("Søren^ŁUKASZ Straße") == "soren lukasz strasse"
    assert fold("山田^太郎") == "山田 太郎"
