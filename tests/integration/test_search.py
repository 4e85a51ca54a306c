"""Finding people as they are typed."""

from contextlib import closing
from datetime import date

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from daemon.runtime.database import open_database
from daemon.settings import load_settings
from db import search
from db.models import Patient
from db.names import searchable, words
from tests.support.releases import restore

PEOPLE = {
    "9434765919": "Oʼconnor^Sean",
    "56789": "MCDONALD^JOHN",
    "AB-0012/3": "McDonald^Mary",
    "0004711": "山田^太郎",
    "A1": "Mueller^Hans",
    "A2": "Müller^José",
    "A3": "Muller^Zoe",
    "A4": "Mullerova^Ada",
    "B1": "李小龙",
    "B2": "黎^明",
    "B3": "کریمی^علی",
    "B4": "やまだ^はなこ",
    "B5": "van der Berg^Anna",
    "B6": "O'Brien^Anna",
    "C1": "रामा^अ",
    "C2": "Ram^Anil",
    "C3": "रामचंद्र",
    "C4": "शर्मा^राम",
    "P1": "Zeta",
    **{f"P1{number:02}": "Adams" for number in range(100)},
}
BORN = {"B5": date(1950, 3, 4), "B6": date(1988, 4, 3)}


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def find(request, tmp_path_factory):
    url = request.getfixturevalue("postgres").new_database() if request.param == "postgresql" else None
    with closing(open_database(load_settings(data_dir=tmp_path_factory.mktemp("s"), database_url=url), True)) as base:
        with base.write() as session:
            for key, name in PEOPLE.items():
                keys = searchable(name, key, *["Maiden^Anna"] * (key == "B6"))
                session.add(Patient(identifier=key, issuer="", name=name, search_name=keys, birth_date=BORN.get(key)))
            session.flush()
            for key in ("TEMP7", "TEMP8"):
                keys = searchable("Unknown^Hans", key)
                session.add(Patient(identifier=key, issuer="", search_name=keys, merged_into_id=5))

        def find(typed, offset=0, limit=200):
            with base.read() as session:
                return [each.identifier for each in search.patients(session, typed, offset, limit)]

        yield find


def test_names_and_ids_as_people_type_them(find):
    spellings = {
        "9434765919": ("943 476 5919", "943-476", "o'connor", "O’Connor", "oconnor", "o connor", "connor sean"),
        "56789": ("0056789", "john mc donald", "005 6789", "mcdonald 056789"),
        "AB-0012/3": ("ab00123", "ab 0012", "mary donald", "AB-0012/3"),
        "0004711": ("4711", "山田太郎", "太郎", "４７１１"),
        "A2": ("jose mül", "Mueller, José", "Müller^José"),
        "B1": ("李 小龙", "小龙", "li xiao long"),
        "B3": ("كريمي", "علي كريمي"),
        "B4": ("ヤマダ", "ﾔﾏﾀﾞ", "yamada hanako"),
        "B5": ("vanderberg", "der berg", "anna 1950", "anna 4.3.1950", "1950-03-04", "03/04/1950 anna"),
        "B6": ("anna brien", "maiden", "1988 anna"),
        "A1": ("temp7", "unknown", "hans", "muller hans"),
    }
    expected = {typed: [key] for key, each in spellings.items() for typed in each}
    expected |= {typed: [] for typed in ("%", "_", "uller", "' OR 1=1 --", "\\", "anna 1951", "=", "#", "31.02.1950")}
    assert {typed: find(typed) for typed in expected} == expected


def test_the_closest_come_first(find):
    assert find("p1")[0] == "P1" and len(find("p1")) == 101
    assert find("muller") == ["A3", "A1", "A2", "A4"]
    assert find("mueller")[0] == "A1" and find("MÜLLER")[0] == "A2"
    assert find("राम") == ["C4", "C1", "C3", "C2"]
    assert find("李")[0] == "B1"


def test_pages_lose_and_repeat_nobody(find):
    for typed in ("hans", "mu", "a"):
        assert [key for offset in range(0, 120, 7) for key in find(typed, offset, 7)] == find(typed)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.text(st.characters(exclude_categories=["C"]), min_size=1, max_size=30))
def test_anything_may_be_typed(find, typed):
    assert set(find(typed, 0, 5)) <= set(PEOPLE)
    assert not {"%", "_", "\\"} & set(searchable(typed, typed)) and all(map(str.strip, words(typed)))


def test_the_keys_of_a_release_are_rebuilt(tmp_path):
    restore(tmp_path, None)
    with closing(open_database(load_settings(data_dir=tmp_path / "data"), True)) as base, base.read() as session:
        (kept,) = search.patients(session, "te mp", 0, 9)
        assert kept.identifier != "TEMP" and kept.search_name == searchable(kept.name, kept.identifier)
