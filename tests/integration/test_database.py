import re
from dataclasses import fields
from datetime import datetime
from pathlib import Path

import numpy as np
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import delete, func, inspect, select, text

from daemon.analysis.result_json import to_json
from daemon.analysis.rows import to_analysis
from daemon.exceptions import Problem
from daemon.runtime.database import open_database
from daemon.runtime.lock import InstanceLock, is_running
from daemon.verdicts.identity import ANOTHER_EYE
from daemon.verdicts.refresh import refresh_outdated
from db.database import Database
from db.history import eyes
from db.models import AuditEntry, Base, Comparison, EyeHistory, Image, Patient, StoredResult, Study
from pipeline.results import Openness
from pipeline.terms import Region
from tests.support.histories import add_image, add_photo
from tests.support.releases import restore
from tests.support.results import measured_result
from tests.support.waiting import wait_for

DOCS = (Path(__file__).parents[2] / "docs/database.md").read_text


def rows(database, query):
    with database.read() as session:
        return [tuple(row) for row in session.execute(text(query) if isinstance(query, str) else query)]


def test_the_migrations_match_the_models(database):
    with database.read() as session:
        assert compare_metadata(MigrationContext.configure(session.connection()), Base.metadata) == []


def test_the_migrations_give_each_index_the_models_condition(database):
    """Alembic's comparison does not look at it."""
    option = f"{database.engine.name}_where"

    def conditions():
        found = (index for indexes in inspect(database.engine).get_multi_indexes().values() for index in indexes)
        return {index["name"]: str(index.get("dialect_options", {}).get(option)) for index in found}

    migrated = conditions()
    with database.write() as session:
        for index in (index for table in Base.metadata.sorted_tables for index in table.indexes):
            index.drop(session.connection())
            index.create(session.connection())
    assert conditions() == migrated and "finished_at IS NULL" in migrated["uq_runs_open"]


def test_a_missing_or_newer_database_is_a_clear_message(settings):
    with pytest.raises(Problem, match="No fundusd data"):
        open_database(settings)
    with open_database(settings, create=True).write() as session:
        session.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(Problem, match="newer fundusd"):
        open_database(settings, create=True)


def test_an_older_schema_is_not_upgraded_under_a_running_daemon(tmp_path, settings, database_url):
    restore(tmp_path, database_url)
    url = database_url and database_url.replace("postgresql:", "postgresql+psycopg:")
    (lock := InstanceLock(settings, old := Database(url or f"sqlite:///{tmp_path}/data/fundusd.sqlite"))).acquire()
    with pytest.raises(Problem, match="older fundusd is running"):
        open_database(settings, create=True)
    lock.release()
    wait_for(lambda: not is_running(settings, old))
    assert rows(open_database(settings, create=True), "SELECT concern FROM work_items WHERE concern = 'narrowed'")


def test_a_result_comes_back_from_its_rows_unchanged(database):
    original = measured_result((512, 512), 121.37)
    result_id = add_photo(database, "P1", "2025-01-01", 121.37, preview=b"jpeg")
    with database.read() as session:
        analysis = to_analysis(session.get_one(StoredResult, result_id))
    assert (to_json(analysis.result), analysis.preview) == (to_json(original), b"jpeg")
    for region in original.retinopathy.regions:
        masks = [each.retinopathy.regions[region].mask((512, 512)) for each in (original, analysis.result)]
        assert np.array_equal(*masks)


def test_a_late_prior_becomes_the_baseline(database):
    add_photo(database, "P1", "2025-01-01", 120)
    add_photo(database, "P1", "2026-01-01", None)
    add_photo(database, "P1", "2023-01-01", 130)
    add_photo(database, "P1", "2024-01-01", 90, person=2)
    add_photo(database, "P1", "2024-01-01", 111, side="R")
    query = "SELECT angle_deg, change, change_deg, reason FROM visit_measures WHERE eye = 'L' ORDER BY visit_number"
    assert rows(database, query) == [
        (130, "baseline", None, None),
        (None, "not_comparable", None, ANOTHER_EYE),
        (120, "narrowed", -10, None),
        (None, "not_comparable", None, "The photo is too dark."),
    ]
    [(change, slope, mismatch)] = rows(
        database, select(EyeHistory.change, EyeHistory.slope_deg_per_year, EyeHistory.mismatch).filter_by(side="L")
    )
    assert (change, slope, mismatch) == ("narrowed", pytest.approx(-5, abs=0.01), False)
    exudates = f"SELECT visit_number FROM lesion_measures WHERE eye = 'L' AND region = '{Region.HARD_EXUDATE}'"
    assert sorted(rows(database, exudates)) == [(1,), (3,)]  # not the stranger's


def test_visits_are_ordered_by_the_instant_and_dated_by_the_local_clock(database):
    add_photo(database, "P1", "2025-01-01T23:00-08:00", 120)
    add_photo(database, "P1", "2025-01-02T09:00+09:00", 130)
    found = rows(database, "SELECT angle_deg, visit_date FROM visit_measures ORDER BY visit_number")
    assert [(angle, str(day)) for angle, day in found] == [(130, "2025-01-02"), (120, "2025-01-01")]


def test_a_photo_that_contradicts_its_header_is_listed_with_the_reason(database):
    add_photo(database, "P1", "2025-01-01", None, eye=None, reason="It shows a right eye.")
    assert rows(database, "SELECT eye, change, reason FROM visit_measures") == [
        ("L", "not_comparable", "It shows a right eye.")
    ]


def test_issuers_keep_patients_apart_and_no_id_joins_nobody(database):
    add_photo(database, "P1", "2024-01-01", 130, image={"issuer": "NORTH"})
    add_photo(database, "P1", "2025-01-01", 110, image={"issuer": "SOUTH"})
    add_photo(database, None, "2024-01-01", 100)
    add_photo(database, None, "2025-01-01", 140)
    assert sorted(rows(database, "SELECT issuer, change FROM visit_measures")) == [
        ("NORTH", "baseline"),
        ("SOUTH", "baseline"),
    ]
    assert (
        rows(database, "SELECT concern, reason FROM work_items WHERE NOT of_eye")
        == [("not_filed", "It has no patient ID. Signs of moderate retinopathy.")] * 2
    )


def test_each_pair_is_registered_once(database):
    for year in range(2020, 2025):
        add_photo(database, "P1", f"{year}-01-01", 130)
    with database.write() as session:
        eyes.mark_patient_outdated(session, session.scalar(select(Patient.id)))
    refresh_outdated(database, compare=lambda *_: pytest.fail("registered again"))
    assert rows(database, select(func.count()).select_from(Comparison)) == [(7,)]  # to the baseline, and to the last
    assert rows(database, select(EyeHistory.side, EyeHistory.visit_count)) == [("L", 5)]


def test_deleting_a_patient_takes_every_row_about_them(database):
    for year in (2024, 2025):
        add_photo(database, "P1", f"{year}-01-01", 130, image={"wants_report": True})
    with database.write() as session:
        session.execute(delete(Patient))
    filled = {table.name for table in Base.metadata.sorted_tables if rows(database, select(table).limit(1))}
    assert filled == {Study.__tablename__, AuditEntry.__tablename__, "data_folder", "reports"}  # a study's open task
    assert add_image(database) == 3  # an id is never used twice
    assert rows(database, select(func.count()).select_from(Image)) == [(1,)]


def test_the_docs_list_every_column_of_every_view(database):
    sections = dict(re.findall(r"^### `(\w+)`\n(.*?)(?=^#)", DOCS(), re.MULTILINE | re.DOTALL))
    inspector = inspect(database.engine)
    assert set(sections) == set(inspector.get_view_names())
    for view, section in sections.items():
        listed = re.findall(r"`(\w+)`", " ".join(re.findall(r"^\| (`.*?) \|", section, re.MULTILINE)))
        assert listed == [column["name"] for column in inspector.get_columns(view)]
    assert {field.name for field in fields(Openness)} <= {
        each["name"] for each in inspector.get_columns("image_measures")
    }


def test_the_documented_queries_give_the_right_answers(database):
    year = datetime.now().astimezone().year
    for patient, angles in {"P1": (130, 129, 118), "OLD": (130, 118), "STEADY": (130, 131, 130)}.items():
        for years_ago, angle in zip((2, 1, 0), angles, strict=False):
            add_photo(database, patient, f"{year - years_ago}-01-01", angle)
    queries = re.findall(r"```sql\n(.*?);\n```", DOCS(), re.DOTALL)
    narrowed, falling, history, exudates, audit = (rows(database, query) for query in queries)
    assert [row[0] for row in narrowed] == ["P1"]
    assert [row[0] for row in falling] == ["OLD", "P1"]
    assert [row[2] for row in history] == [130, 129, 118]
    assert len(exudates) == len(audit) == 3
