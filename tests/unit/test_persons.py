from datetime import date

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from db.persons import Details, conflict

BORN = date(1950, 1, 1)


@pytest.mark.parametrize(
    ("known", "claimed", "with_birth_date", "without"),
    [
        ("Müller^Ann", "MUELLER^ANNA", None, None),
        ("Smith^Ann", "Ann^Smith", None, None),
        ("Smith^Ann^Marie", "Smith^A", None, None),
        ("Smith^Ann", "Ann Smith", None, None),
        ("van der Berg^Ann", "Vanderberg^Ann", None, None),
        ("山田^太郎", "山田太郎", None, None),
        ("山田^太郎", "Yamada^Taro", None, None),
        ("山田^太郎", "やまだ^たろう", None, None),
        ("Smith^Ann", "^^", None, None),
        ("Smith^Ann", "Jones^Ann", None, "name"),
        ("Smith^Baby Girl", "Smith^Olivia", None, "name"),
        ("Smith^Ann", "Jones^Bob", "name", "name"),
        ("Yamada^Taro=山田^太郎", "佐藤^花子", "name", "name"),
    ],
)
def test_names(known, claimed, with_birth_date, without):
    assert conflict(Details([known], BORN), Details([claimed], BORN)) == with_birth_date
    assert conflict(Details([known], BORN), Details([claimed], None)) == without


def test_dates_of_birth_and_twins():
    ann = Details(["Smith^Ann"], BORN, "F")
    assert conflict(ann, Details(["Smith^Ann"], date(1980, 1, 1))) == "date of birth"
    assert conflict(ann, Details(["Smith^Ann"], date(1900, 1, 1), "M")) is None
    assert conflict(ann, Details(["Smith^Bob"], BORN, "M")) == "first name and sex"


@settings(derandomize=True, deadline=None, max_examples=100)
@given(st.text(max_size=12), st.none() | st.dates())
def test_nobody_conflicts_with_themselves_with_empty_parts_added(name, born):
    assert conflict(Details([name], born), Details([f"{name}^^"], born)) is None
