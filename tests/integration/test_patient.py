"""`fundusd patient merge` and `fundusd patient erase`"""

import getpass
from contextlib import suppress
from functools import partial

import pytest
from sqlalchemy import select
from typer.testing import CliRunner

from daemon.cli import app
from daemon.cli.lookup import find_patient
from daemon.runtime.database import open_database
from daemon.settings import load_settings
from daemon.trends.trend import read_trend
from daemon.verdicts.refresh import refresh_outdated
from db import search
from db.models import AuditEntry, Base, Image
from db.terms import Action
from tests.support.daemon import Daemon
from tests.support.histories import add_photo
from tests.support.pacs import Pacs
from tests.support.standin import compare, photo


def audited(database, action):
    with database.read() as session:
        return session.execute(select(AuditEntry.actor, AuditEntry.detail).where(AuditEntry.action == action)).all()


def run(settings, *arguments, answer=""):
    """In this process. Returns what it prints, and its complaint."""
    url = ["--database-url", settings.database_url.get_secret_value()] if settings.database_url else []
    done = CliRunner().invoke(app, ["patient", *arguments, "--data-dir", str(settings.data_dir), *url], input=answer)
    return f"{done.output}{done.exception or ''}"


def test_a_merge_makes_one_history_that_later_images_and_either_id_reach(settings, database, monkeypatch):
    def history():
        with database.read() as session:
            trend = read_trend(session, find_patient(session, "TEMP-1", None))
        return trend.patient_id, [(visit.date.year, visit.change) for visit in trend.eyes["L"].visits]

    monkeypatch.setattr("daemon.verdicts.refresh.refresh_outdated", partial(refresh_outdated, compare=compare))
    add_photo(database, "KEPT", "2022-01-01", 129, image={"name": "Young^Ann"})
    add_photo(database, "TEMP-1", "2020-01-01", 130, image={"name": "Maiden^Ann"})
    assert run(settings, "merge", "TEMP-1", "KEPT", "--yes") == "Merged: 1 image moved to KEPT.\n"
    assert history() == ("KEPT", [(2020, "baseline"), (2022, "stable")])
    add_photo(database, "TEMP-1", "2024-01-01", 115, image={"name": "Maiden^Ann"})
    assert history()[1][-1] == (2024, "narrowed")
    with database.read() as session:
        for typed in ("", "ann", "maiden", "TEMP-1"):
            assert [each.identifier for each in search.patients(session, typed, 0, 9)] == ["KEPT"]
    assert [actor for actor, _ in audited(database, Action.MERGE)] == [getpass.getuser()] * 2


def test_an_erasure_leaves_nothing_of_the_patient_but_its_audit_record(tmp_path, database_url):
    gone = [
        photo(130, "2020-01-01", PatientID="GONE-4711", PatientName="Vanishing^Vera", AccessionNumber="ACC-GONE"),
        photo(120, "2022-01-01", PatientID="GONE-4711", PatientName="Vanishing^Vera"),
        photo(120, "2023-01-01", PatientID="GONE-ALIAS", PatientName="Vanishing^V", behaviour="ungradable"),
    ]
    secrets = [
        "GONE",
        "anishing",
        *(each[key].value for each in gone for key in ("StudyInstanceUID", "SOPInstanceUID")),
    ]

    def everything():
        found = str([daemon.rows(select(table)) for table in Base.metadata.sorted_tables]) + daemon.log
        for path in daemon.data_dir.rglob("*"):
            with suppress(IsADirectoryError, FileNotFoundError):  # delivered pictures are cleared meanwhile
                found += path.read_text("latin-1")
        return found

    with Pacs() as pacs, Daemon(tmp_path, destinations=[pacs.address], database_url=database_url) as daemon:
        daemon.push(photo(PatientID="STAYS"))
        daemon.wait_idle()
        kept = set(daemon.data_dir.rglob("*.dcm"))
        daemon.push(gone)
        daemon.wait_idle()
        assert daemon.cli("patient", "merge", "GONE-ALIAS", "GONE-4711", "--yes").returncode == 0
        assert all(secret in everything() for secret in secrets)

        assert daemon.cli("patient", "erase", "GONE-4711", "--yes").stdout.startswith("Erased: 3 images")
        left = everything()
        assert [secret for secret in secrets if secret in left] == []
        assert set(daemon.data_dir.rglob("*.dcm")) <= kept
        assert len(list(daemon.data_dir.glob("images/*/*"))) == daemon.count(Image) == 1
        assert audited(daemon.database, Action.ERASE) == [(getpass.getuser(), "3 images")]
        assert daemon.push(gone[0]) == [0]
        daemon.wait_idle()
        assert len(pacs.objects(about=gone[0])) == 2


@pytest.fixture
def command(tmp_path):
    settings = load_settings(data_dir=tmp_path)
    database = open_database(settings, create=True)
    for patient, issuer in [("P1", ""), ("P2", "NORTH"), ("P2", "SOUTH")]:
        add_photo(database, patient, "2025-01-01", None, image={"issuer": issuer, "name": "Young^Ann"})

    command = partial(run, settings)
    yield command
    database.close()


def test_nothing_is_done_without_a_yes_or_to_an_ambiguous_patient(command):
    for answer in ("", "n\n"):
        printed = command("erase", "P1", answer=answer)
        assert "Erase P1 (Young, Ann; 1 image)?" in printed and "Nothing was changed" in printed
    assert "--issuer 'NORTH' or --issuer 'SOUTH'" in command("erase", "P2", "--yes")
    assert "--into-issuer 'NORTH' or" in command("merge", "P1", "P2", "--yes")
    assert "Merged" in command("merge", "P2", "P1", "--from-issuer", "NORTH", answer="y\n")
    assert "--issuer 'NORTH' or --issuer 'SOUTH'" in command("erase", "P2", "--yes")
    assert "one patient already" in command("merge", "P1", "P2", "--into-issuer", "NORTH", "--yes")
