"""`backup`, `restore` and `verify`, and what the daemon deletes and checks by itself."""

import resource
import shutil
import threading
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
from pydicom import uid
from sqlalchemy import select, text, update
from typer.testing import CliRunner

from daemon.cli import app
from daemon.exceptions import Problem
from daemon.jobs.upkeep import Upkeep
from daemon.review.erase import erase_image
from daemon.runtime import backup, verify
from daemon.runtime.database import open_database
from daemon.runtime.disk import forecast
from daemon.runtime.health import Monitor
from daemon.runtime.store import Store
from db import broken_files, retention
from db.clock import now
from db.models import Delivery, Image, Output, Run
from db.queues import destinations
from tests.support.daemon import Daemon
from tests.support.filing import rejection_note
from tests.support.pacs import Pacs
from tests.support.photos import encode
from tests.support.reports import Clinic
from tests.support.standin import photo

sqlite_only = pytest.mark.parametrize("database_url", [None])


@pytest.fixture
def clinic(settings, database):
    clinic = Clinic(settings, database, outputs=("sr", "segmentation"), destinations=[SimpleNamespace(ae_title="PACS")])
    for number in range(2):
        clinic.photo(PatientID=f"P{number}")
    clinic.write()
    return clinic


@pytest.fixture
def run(settings, monkeypatch):
    """A command, in this process. Returns what it printed, and its refusal."""
    monkeypatch.setattr("os.umask", lambda _: None)

    def run(*arguments):
        url = settings.database_url and ["--database-url", settings.database_url.get_secret_value()]
        done = CliRunner().invoke(app, [*map(str, arguments), "--data-dir", str(settings.data_dir), *(url or [])])
        assert done.exception is None or isinstance(done.exception, Problem | OSError), done.exception
        return done.output + (f"REFUSED {done.exception}" if done.exception else "")

    return run


def upkeep(clinic, **changes):
    scheduler = SimpleNamespace(stopping=threading.Event())
    settings, store = clinic.settings.model_copy(update=changes), clinic.intake.store
    return Upkeep(SimpleNamespace(settings=settings, database=clinic.database, store=store, scheduler=scheduler))


def files(folder, kind="*"):
    return sorted(folder.glob(f"{kind}/*/*.dcm"))


def flip_last_byte(path):
    path.write_bytes((data := path.read_bytes())[:-1] + bytes([data[-1] ^ 1]))


def test_a_backup_of_a_running_daemon_restores_elsewhere_and_goes_on(tmp_path, database_url, request):
    pacs, first, second = Pacs(), photo(130, "2023-01-01"), photo(115, "2025-01-01")
    with Daemon(tmp_path / "old", destinations=[pacs.address], outputs=["sr"], database_url=database_url) as daemon:
        daemon.push(first)
        daemon.wait_for(lambda: daemon.count(Delivery))
        assert daemon.cli("backup", tmp_path / "backup").stdout.endswith("2 files: 2 copied, 0 removed.\n")
    token = (daemon.data_dir / "web-token").read_text()
    shutil.rmtree(daemon.data_dir)

    empty = database_url and request.getfixturevalue("postgres").new_database()
    daemon = Daemon(tmp_path / "new", destinations=[pacs.address], outputs=["sr"], database_url=empty)
    assert daemon.cli("restore", tmp_path / "backup").stdout.endswith("The database and 2 files are sound.\n")
    with pacs, daemon:
        daemon.push(second)
        daemon.wait_idle()
        changes = daemon.rows(text("SELECT change FROM visit_measures ORDER BY visit_number"))
    assert changes == [("baseline",), ("narrowed",)] and (daemon.data_dir / "web-token").read_text() == token
    assert [len(pacs.objects(about=each)) for each in (first, second)] == [1, 1]


def test_a_backup_copies_only_what_is_new_and_forgets_what_was_erased(clinic, run, tmp_path):
    folder = tmp_path / "backup"
    assert "6 files: 6 copied" in run("backup", folder)
    clinic.push(PatientID="NEW")
    erase_image(clinic.database, clinic.intake.store, 1, "a test")
    assert "4 files: 1 copied, 3 removed" in run("backup", folder)
    flip_last_byte(files(folder)[0])
    assert "1 copied" in run("backup", folder, "--reread")
    assert "REFUSED" in run("restore", folder)  # over the data that are there


@sqlite_only
def test_a_backup_that_cannot_be_whole_fails_and_leaves_the_last(clinic, run, tmp_path):
    run("backup", folder := tmp_path / "backup")
    known = files(clinic.settings.data_dir)
    known[0].unlink()
    assert "Only the backup has a sound" in run("backup", folder)
    before = (folder / "fundusd.sqlite").read_bytes()
    clinic.push(PatientID="NEW")
    [new] = set(files(clinic.settings.data_dir)) - set(known)
    flip_last_byte(new)
    assert f"REFUSED No new backup was made: {new} is damaged" in run("backup", folder)
    assert (folder / "fundusd.sqlite").read_bytes() == before and len(files(folder)) == 6
    assert "REFUSED" in run("backup", tmp_path / "first") and not list((tmp_path / "first").glob("fundusd*"))


@sqlite_only
def test_an_erasure_or_a_delivery_during_a_backup_does_not_spoil_it(clinic, run, tmp_path, monkeypatch):
    take = backup._take_snapshot

    def take_and_delete(*arguments):
        monkeypatch.setattr(backup, "_take_snapshot", take)
        named = take(*arguments)
        erase_image(clinic.database, clinic.intake.store, 1, "a test")
        with clinic.database.write() as session:
            destinations.drop(session, "PACS")
        upkeep(clinic).drop_delivered()
        return named

    monkeypatch.setattr(backup, "_take_snapshot", take_and_delete)
    assert "the database and 3 files" in run("backup", tmp_path / "backup")


@sqlite_only
def test_a_backup_never_replaces_anything_else(clinic, run, settings, tmp_path):
    other = settings.model_copy(update={"data_dir": tmp_path / "other"})
    backup.back_up(other, open_database(other, create=True), tmp_path / "others-backup")
    for folder in ("others-backup", "other", "data", "data/images/backup", ".", "unmounted/backup"):
        assert "REFUSED" in run("backup", tmp_path / folder)


def test_verify_names_each_broken_file_until_it_is_mended_or_given_up(clinic, run, tmp_path):
    monitor, data_dir = Monitor(clinic.database, clinic.intake.store), clinic.settings.data_dir
    assert run("verify") == "The database and 6 files are sound.\n"
    (lost, image), output = files(data_dir, "images"), files(data_dir, "outputs")[0]
    lost.unlink()
    for path in (image, output):
        flip_last_byte(path)
    said = run("verify")
    assert all(str(path) in said for path in (lost, image, output)) and "REFUSED 3 of 6 files" in said
    assert not monitor.health()["files"]
    flip_last_byte(image)
    assert run("verify", "--accept-loss").endswith("4 files are sound. 2 were given up as lost.\n")
    assert monitor.health()["files"] and "the database and 4 files" in run("backup", tmp_path / "backup")
    forgotten = clinic.push(PatientID="FORGOTTEN")
    with clinic.database.write() as session:
        session.execute(update(Run).filter_by(image_id=forgotten).values(finished_at=now()))
    assert run("verify").startswith(f"Image {forgotten} has no result and is not queued")


@sqlite_only
def test_every_file_is_read_in_the_course_of_the_nights_and_none_by_day(clinic, monkeypatch):
    monkeypatch.setattr(verify, "PAGE", 1)
    for path in files(clinic.settings.data_dir):
        flip_last_byte(path)
    job, found = upkeep(clinic, time_zone=UTC), []
    for day, hour in [(1, 12), (1, 23), (2, 3), (2, 22), (3, 22), (4, 22)]:
        job.verify_share(lambda moment=datetime(2030, 1, day, hour, tzinfo=UTC): moment)
        with clinic.database.read() as session:
            found.append(broken_files.count(session))
    assert found == [0, 2, 2, 4, 5, 6]


def test_only_what_is_delivered_and_can_be_made_again_is_dropped(clinic):
    with clinic.database.write() as session:
        masks = session.scalars(select(Output).filter_by(kind="segmentation")).all()
    upkeep(clinic).drop_delivered()
    assert len(files(clinic.settings.data_dir, "outputs")) == 4
    with clinic.database.write() as session:
        session.execute(update(Delivery).values(finished_at=now()))
        retention.commit(session, [masks[0].sop_instance_uid])
    upkeep(clinic).drop_delivered()
    kept = [clinic.intake.store.output_path(each.file_name).exists() for each in masks]
    assert kept == [True, False] and len(files(clinic.settings.data_dir, "outputs")) == 3


def test_retention_takes_only_old_unanalysed_objects_that_were_not_committed(clinic, run):
    scan, committed = (photo(sop_class=uid.OphthalmicTomographyImageStorage) for _ in range(2))
    expiring, *staying = (clinic.push(source=encode(each)) for each in (scan, committed, rejection_note(photo())))
    with clinic.database.write() as session:
        retention.commit(session, [committed.SOPInstanceUID])
    for days, age, left in [(None, 9999, [expiring]), (30, 29, [expiring]), (30, 31, [])]:
        upkeep(clinic, keep_unanalysed_days=days).expire(now() + timedelta(days=age))
        with clinic.database.read() as session:
            assert session.scalars(select(Image.id).order_by(Image.id)).all() == [1, 2, *left, *staying]
    assert len(files(clinic.settings.data_dir, "images")) == 4 and "REFUSED" not in run("verify")


def test_the_disk_lasts_as_long_as_the_recent_rate_allows(clinic, monkeypatch):
    monkeypatch.setattr(Store, "free_bytes", lambda _: 101 * 10**9)
    with clinic.database.write() as session:
        for image_id, days, size in [(1, 100, 10**12), (2, 3, 14 * 10**9)]:
            arrival = {"received_at": now() - timedelta(days=days), "size_bytes": size}
            session.execute(update(Image).filter_by(id=image_id).values(arrival))
        assert forecast(session, clinic.settings).days == 100


@sqlite_only
def test_a_write_that_fails_leaves_no_file(settings, database):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10**7, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            Store(settings).write_output("00", bytes(2 * 10**7))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not list(Store(settings).files())
