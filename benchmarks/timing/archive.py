"""A database with very many results: a small clinic is recorded as the daemon would, then copied by SQL."""

import random
from datetime import date, timedelta
from typing import Any

import simplejpeg
from sqlalchemy import (
    Column,
    ColumnElement,
    Table,
    Text,
    cast,
    column,
    func,
    insert,
    literal,
    select,
    table,
    text,
    true,
    update,
)
from sqlalchemy.orm import Session

from db import wal
from db.clock import now
from db.database import Database
from db.models import Base, Delivery, Detail, Output, Patient, Report, StoredResult
from db.names import searchable
from db.queues import reports
from db.terms import State
from pipeline.results import Retinopathy
from tests.support.histories import add_photo
from tests.support.photos import retina
from tests.support.results import measured_result

CLINIC_RESULTS = 500
LONGEST_HISTORY = 20  # visits, each of both eyes
FIRST_COPY = 10_000  # above every id in the clinic
UNIQUE_TEXT = {"sha256", "uid", "sop_instance_uid"}
_SYLLABLES = ("ba", "ber", "chen", "da", "é", "fer", "gar", "ko", "li", "ma", "mü", "na", "o", "ri", "son", "ta", "vi")
_COPIES = table("copies", column("number"))


def fill(database: Database, results: int) -> None:
    """The clinic keeps the lowest ids, and only it has photos and traces: a million of each would take 100 GB."""
    _record_clinic(database)
    copies = results // CLINIC_RESULTS - 1
    with database.write() as session:
        session.execute(text("CREATE TEMPORARY TABLE copies (number INTEGER)"))
        session.execute(insert(_COPIES), [{"number": number} for number in range(copies)])
        # The copies' references are right by construction, and PostgreSQL would check them one by one.
        hurry = "PRAGMA cache_size = -2000000" if database.is_sqlite else "SET LOCAL session_replication_role = replica"
        session.execute(text(hurry))
        for each in Base.metadata.sorted_tables:
            if each.name == "data_folder":
                continue
            _copy_patients(session, copies) if each is Patient.__table__ else _copy(session, each, copies)
            if "id" in each.c and not database.is_sqlite:
                session.execute(select(func.setval(f"{each.name}_id_seq", func.max(each.c.id))))
    wal.forget_deleted(database, 60)
    if not database.is_sqlite:  # as autovacuum would have
        with database.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
            connection.exec_driver_sql("VACUUM ANALYZE")


def copy_of(row_id: Any, number: Any, copies: int) -> Any:
    """The copies of a row are neighbours, so a patient's rows lie far apart, as they do after years."""
    return FIRST_COPY + row_id * copies + number


def _record_clinic(database: Database) -> None:
    """Patient 1 has the longest history. Of the eyes, about a fifth have retinopathy and a tenth narrow."""
    chance, left = random.Random(0), CLINIC_RESULTS // 2
    preview, regions = simplejpeg.encode_jpeg(retina(1024), 85), measured_result().retinopathy.regions
    for patient in range(1, CLINIC_RESULTS):
        visits = min(left, LONGEST_HISTORY if patient == 1 else chance.choice((1, 1, 1, 2, 2, 3, 4, 6)))
        left -= visits
        first = date(2006, 1, 1) + timedelta(chance.randrange(365 * (LONGEST_HISTORY + 1 - visits)))
        for side in "RL":
            loss, suspected = 6 * (chance.random() < 0.2), chance.random() < 0.2
            for visit in range(visits):
                angle = None if chance.random() < 0.05 else chance.gauss(130, 1) - loss * visit**0.5
                found = angle and {"retinopathy": Retinopathy(suspected, 0.5, regions)}
                image = {"study_uid": f"1.2.{patient}.{visit}", "wants_report": True}
                day, person = str(first + timedelta(365 * visit)), 1 + (chance.random() < 0.03)
                more = {"image": image, "person": person, "preview": preview} | (found or {})
                add_photo(database, f"P{patient}", day, angle, side=side, **more)
    with database.write() as session:
        for report_id, revision in session.execute(select(Report.id, Report.revision)).all():
            uids = dict.fromkeys(("file_name", "series_uid", "sop_class_uid", "transfer_syntax_uid"), "1")
            output = Output(kind="sr", sop_instance_uid=f"1.3.{report_id}", statement={}, **uids)
            reports.record(session, report_id, revision, [output], ["PACS"])
        session.flush()
        session.execute(update(Delivery).values(state=State.DONE, finished_at=now()))
        # One in fifty is of the last day: 20,000 of a million, a very busy day.
        session.execute(
            update(StoredResult).where(StoredResult.id % 50 != 0).values(created_at=now() - timedelta(days=30))
        )


def _copy_patients(session: Session, copies: int) -> None:
    chance = random.Random(0)

    def word() -> str:
        return "".join(chance.choices(_SYLLABLES, k=chance.randint(2, 4))).capitalize()

    for original in session.scalars(select(Patient.id)).all():
        people = {copy_of(original, number, copies): f"{word()}^{word()}" for number in range(copies)}
        rows = [
            {"id": key, "identifier": f"H{key:08}", "name": name, "search_name": searchable(name, f"H{key:08}")}
            for key, name in people.items()
        ]
        session.connection().execute(insert(Patient).values(issuer=""), rows)


def _copy(session: Session, source: Table, copies: int) -> None:
    def copied(original: Column[Any]) -> ColumnElement[Any]:
        if original.name in ("id", "patient_id") or original.foreign_keys:
            return copy_of(original, _COPIES.c.number, copies)  # type: ignore[no-any-return]
        if original.name in UNIQUE_TEXT:
            return original + "." + cast(_COPIES.c.number, Text)
        if source is Detail.__table__:
            return literal({"arcade": None, "outlines": {}} if original.name == "geometry" else None, original.type)
        return original

    rows = select(*map(copied, source.c)).select_from(source.join(_COPIES, true()))
    session.execute(insert(source).from_select(list(source.c), rows))
