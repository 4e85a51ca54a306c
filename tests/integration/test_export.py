"""`fundusd export`, and the views behind it."""

import csv
import re
from datetime import date

import pytest
from pyarrow.parquet import read_table
from sqlalchemy import select, text, update

from daemon.exceptions import Problem
from daemon.export import cohort
from daemon.export.columns import DataType, Per, columns
from daemon.export.pseudonyms import Pseudonyms, read_key
from daemon.review import filing, findings
from daemon.verdicts.refresh import refresh_outdated
from db.models import Image, Patient, StoredResult, WorkItem
from pipeline.results import Retinopathy, Vessels
from pipeline.terms import Attention, Region
from tests.support.histories import add_photo
from tests.support.results import lesions, measured_result
from tests.support.standin import compare

KEY = b"k" * 32
FORMULA = '=HYPERLINK("x"),\n;+1'


@pytest.fixture
def export(database, tmp_path):
    """00123 has two visits, a stranger's photo and a withdrawn one. The other 00123 has a prompt that was confirmed."""
    own = {"name": "Müller^José", "device": FORMULA}
    add_photo(database, "00123", "2020-03-01", 130.0, image=own, vessels=Vessels(0.03, 0.045, 2 / 3))
    add_photo(database, "00123", "2021-03-01", 128.0, image=own | {"study_uid": "1.2.3"})
    add_photo(database, "00123", "2021-03-01", 99.0, image=own | {"study_uid": "1.2.3"}, person=2)
    add_photo(database, "00123", "2022-03-01", 98.0, image=own, person=3)
    withdrawn = add_photo(database, "00123", "2023-03-01", 111.0, image=own)
    spots = lesions((512, 512), [(0.6, 0.5, 0.01)])
    spots = type(spots)(**vars(spots) | {"fovea_distance_d": 0.25})
    sick = {"retinopathy": Retinopathy(True, 0.9, {Region.HARD_EXUDATE: spots}, 2), "attention": Attention.REVIEW}
    reviewed = add_photo(
        database, "00123", "2020-03-01", 120.0, image={"issuer": "North"}, attention_reason="x", **sick
    )
    add_photo(database, None, "2020-03-01", None)
    with database.write() as session:
        session.execute(update(Patient).where(Patient.issuer == "").values(birth_date=date(1960, 3, 1), sex="M"))
        filing.withdraw(session, session.get(StoredResult, withdrawn).image, "ann", "Of Mr Smith")
        image = session.get(StoredResult, reviewed).image
        findings.clear(session, session.scalar(select(WorkItem.id).where(WorkItem.image_id == image.id)), True, "ann")
        findings.set_grade(session, image, 3, None, "ann")
    refresh_outdated(database, compare=compare)

    def export(per=Per.IMAGE, key=None, name="out.csv"):
        cohort.export(database, tmp_path / name, per, key and Pseudonyms(key), "bob")
        return read_table(tmp_path / name).to_pylist() if name.endswith("parquet") else rows_of(tmp_path / name)

    return export


def rows_of(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def picked(rows, names):
    return [" ".join(row[name] or "-" for name in names.split()) for row in rows]


def test_a_row_for_each_image_with_what_to_adjust_for_and_to_exclude_by(export):
    rows = export()
    assert picked(rows, "patient_id issuer visit_date age_years sex angle_deg misfiled review reviewer_grade") == [
        "00123 - 2020-03-01 60 M 130 false - -",
        "00123 - 2021-03-01 60.999 M 128 false - -",
        "- - 2021-03-01 - - 99 true - -",
        "- - 2022-03-01 - - 98 true - -",
        "00123 North 2020-03-01 - - 120 false confirm 3",
        "- - 2020-03-01 - - - false - -",
    ]
    assert picked(rows[:1], "avr disc_x") == [f"0.666667 {measured_result((512, 512)).disc[0]:.6g}"]
    assert picked(rows[4:5], "hard_exudate_count hard_exudate_fovea_distance_d haemorrhage_count") == ["1 0.25 -"]
    assert rows[0]["camera"] == "'=HYPERLINK(\"x\"),\n;'+1"


def test_a_visit_takes_nothing_from_a_strangers_photo(export):
    rows = export(Per.VISIT)
    assert picked(rows, "visit_number angle_deg superior_angle_deg change mismatch kind overruled review") == [
        "1 130 65 baseline false colour false -",
        "2 128 64 stable true colour false -",
        "3 - - not_comparable true - false -",
        "1 120 60 baseline false colour true confirm",
    ]
    assert picked(rows[3:], "grade hard_exudate_fovea_distance_d lesion_view verified_by") == ["3 0.25 macula ann"]


@pytest.mark.parametrize(("per", "key"), [(Per.IMAGE, None), (Per.VISIT, KEY)])
def test_parquet_holds_the_same_table_and_the_dictionary_describes_it(export, tmp_path, per, key):
    plain, typed = export(per, key), export(per, key, "typed.parquet")
    dictionary = rows_of(tmp_path / "out.dictionary.csv")
    assert [each["column"] for each in dictionary] == list(plain[0]) == list(typed[0])
    assert all(each["description"] for each in dictionary)
    read = {"text": str, "date": date.fromisoformat, "integer": int, "boolean": "true".__eq__}
    for each in dictionary:
        convert = read.get(each["type"], lambda cell: pytest.approx(float(cell), rel=1e-5))
        cells = [row[each["column"]].replace("'", "") for row in plain]
        assert [row[each["column"]] for row in typed] == [convert(cell) if cell else None for cell in cells]


def test_pseudonyms_keep_people_apart_and_intervals_whole_and_give_nothing_away(export, tmp_path):
    rows, visits = export(key=KEY), export(Per.VISIT, KEY, "visits.csv")
    for name in ("out.csv", "visits.csv"):
        assert not re.search(r"00123|North|Müller|HYPERLINK|\bann\b|dark|\d\.\d+\.\d", (tmp_path / name).read_text())
    by_angle = {row["angle_deg"]: row for row in rows}
    first, second, other, nobody = (by_angle[angle] for angle in ("130", "128", "120", ""))
    assert first["patient_id"] == second["patient_id"] != other["patient_id"]
    days = [date.fromisoformat(row["visit_date"]) for row in (first, second, other)]
    assert (days[1] - days[0]).days == 365 and days[2] != days[0] < date(2020, 3, 1)
    assert (first["age_years"], nobody["patient_id"], nobody["visit_date"]) == ("60", "", "")
    assert by_angle["99"]["patient_id"] == ""  # a stranger's
    measured = [visit for visit in visits if visit["angle_deg"]]
    assert set(picked(measured, "patient_id study visit_date")) < set(picked(rows, "patient_id study visit_date"))
    assert {row["baseline_on"] for row in visits} <= {"", first["visit_date"], other["visit_date"]}
    assert export(key=KEY) == rows
    assert first["patient_id"] not in {row["patient_id"] for row in export(key=b"x" * 32)}


def test_only_fixed_words_and_pseudonyms_are_text_in_a_pseudonymised_export():
    words = {"eye", "sex", "status", "kind", "view", "attention", "review", "change", "veins", "fingerprint"}
    words.add("lesion_view")
    for per in Per:
        texts = [each for each in columns(per, True) if each.type is DataType.TEXT]
        assert {each.name for each in texts if "pseudonym" not in each.description} <= words


def test_every_patient_is_read_once_in_an_order_that_the_key_sets(database, tmp_path, monkeypatch):
    monkeypatch.setattr("db.cohort._PATIENTS_AT_ONCE", 3)
    for number in range(10):
        add_photo(database, f"P{number}", "2020-01-01", 100.0 + number)
    cohort.export(database, tmp_path / "out.csv", Per.IMAGE, Pseudonyms(KEY), "bob")
    angles = [int(row["angle_deg"]) for row in rows_of(tmp_path / "out.csv")]
    assert angles != sorted(angles) == list(range(100, 110))


def test_each_patient_in_an_export_has_it_in_their_audit_trail(export, database):
    export(key=KEY)
    with database.read() as session:
        entries = session.execute(text("SELECT issuer, detail FROM patient_audit WHERE actor = 'bob'")).all()
        assert set(entries) == {(issuer, "export per image, pseudonymised") for issuer in (None, "North")}
        assert session.scalar(select(Image.id).where(Image.withdrawn))


def test_it_overwrites_only_an_earlier_export_and_writes_an_empty_one(database, tmp_path):
    (manifest := tmp_path / "cohort.csv").write_text("file,patient_id,date,eye\n")
    for name, words in (("cohort.csv", "no earlier export"), ("out.xlsx", "NAME.csv"), ("gone/a.csv", "no folder")):
        with pytest.raises(Problem, match=words):
            cohort.export(database, tmp_path / name, Per.IMAGE, None, "bob")
    assert manifest.read_text() == "file,patient_id,date,eye\n"
    for name in ("empty.csv", "empty.csv", "empty.parquet"):
        assert not cohort.export(database, tmp_path / name, Per.VISIT, None, "bob")["rows"]
    assert read_table(tmp_path / "empty.parquet").column_names[0] == "patient_id"


def test_a_key_is_made_once_for_its_owner_alone(tmp_path):
    assert read_key(tmp_path / "key") == read_key(tmp_path / "key") != read_key(tmp_path / "other")
    assert (tmp_path / "key").stat().st_mode & 0o077 == 0
    (tmp_path / "weak").write_text("secret")
    with pytest.raises(Problem, match="shorter"):
        read_key(tmp_path / "weak")
