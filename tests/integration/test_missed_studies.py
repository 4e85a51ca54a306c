"""Fetching from a PACS that leaves keys out, falls silent or cuts its answers short; and polling."""

import threading
import time
from contextlib import contextmanager
from datetime import date, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom import uid
from pydicom.encaps import encapsulate
from pynetdicom import AE, build_context
from sqlalchemy import select, update
from typer.testing import CliRunner

from daemon.cli import app
from daemon.dicom.parsing import dataset_of
from daemon.ingest import eye_images
from daemon.review.erase import erase_patient
from db.clock import now
from db.models import Fetch, Image, Patient
from db.queues import priors
from tests.support.archive import Archive, Fetching, uids
from tests.support.standin import photo
from tests.support.waiting import wait_for

TODAY = now().date()


def days_ago(days):
    return str(TODAY - timedelta(days=days))


def fetching(tmp_path, archive, method="get", **more):
    return Fetching(tmp_path, query_source=archive.address, query_method=method, port=archive.move_port, **more)


def send(port, dataset):
    """As a PACS does that does not say who asked for the move."""
    context = build_context(dataset.SOPClassUID, dataset.file_meta.TransferSyntaxUID)
    association = AE("ARCHIVE").associate("127.0.0.1", port, [context])
    assert association.send_c_store(dataset).Status == 0
    association.release()


@pytest.mark.parametrize("method", ["move", "get"])
def test_without_an_issuer_in_the_answers_each_images_own_header_decides(tmp_path, method):
    own = photo(140, "2021-01-01", IssuerOfPatientID="HERE")
    strangers = [photo(90, "2020-01-01", IssuerOfPatientID="THERE"), photo(90, "2020-01-01")]
    strangers.append(photo(90, "2020-01-01", IssuerOfPatientID="HERE", PatientBirthDate="19990101"))
    archive = Archive([*strangers, own], left_out=["IssuerOfPatientID", "PatientBirthDate"])
    with archive, fetching(tmp_path, archive, method) as ours:
        ours.push(photo(IssuerOfPatientID="HERE", PatientBirthDate="19580312"))
        ours.wait()
        assert ours.fetched() == uids(own) and not ours.errors() and len(ours.rows(select(Image.id))) == 2


def test_a_moves_images_have_the_issuer_of_the_node_that_sends_them(tmp_path):
    senders = [{"ae_title": "ARCHIVE", "address": "127.0.0.1", "issuer": "EAST"}]
    with Archive([own := photo(140, "2021-01-01")]) as archive:
        archive.address = archive.address.replace("ARCHIVE", "QUERIES")
        with fetching(tmp_path, archive, "move", allowed_senders=senders) as ours:
            ours.push(photo(IssuerOfPatientID="EAST"))
            ours.wait()
            assert ours.fetched() == uids(own) and ours.rows(select(Patient.issuer)) == [("EAST",)]


def test_without_the_class_in_the_answers_every_class_comes_in_every_syntax(tmp_path):
    held = []
    for kind, syntax in [
        (uid.OphthalmicPhotography8BitImageStorage, uid.HTJ2K),
        (uid.SecondaryCaptureImageStorage, uid.JPEG2000),
        (uid.MultiFrameTrueColorSecondaryCaptureImageStorage, uid.HTJ2K),
    ]:
        held.append(each := photo(140, "2021-01-01", sop_class=kind, Modality="OP"))
        each.file_meta.TransferSyntaxUID, each.PixelData = syntax, encapsulate([b"never decoded here"])
        each["PixelData"].VR, each["PixelData"].is_undefined_length = "OB", True
    with Archive(held, left_out=["SOPClassUID"]) as archive, fetching(tmp_path, archive) as ours:
        ours.push(photo())
        ours.wait()
        assert ours.fetched() == uids(*held)


def test_a_silent_move_is_waited_for(tmp_path):
    old = photo(140, "2021-01-01")
    with Archive([old]) as archive, fetching(tmp_path, archive, "move", network_timeout_seconds=1) as ours:
        archive.before_sending = lambda: time.sleep(2.5)
        ours.push(photo())
        ours.wait()
        assert ours.fetched(~Image.wants_report) == uids(old) and archive.asked_for == [old.SOPInstanceUID]


def test_the_late_images_of_a_move_that_was_given_up_get_no_report_even_after_a_restart(tmp_path, monkeypatch):
    monkeypatch.setattr(priors, "MOST_TRIES", 1)
    first, second, recent = photo(140, "2021-01-01"), photo(139, "2022-01-01"), photo(138, days_ago(1))
    with Archive([first, second, recent]) as archive:
        archive.before_sending = lambda: time.sleep(1) or 1 / 0
        with fetching(tmp_path, archive, "move", retrieve_timeout_seconds=0.2) as ours:
            ours.push(photo())
            ours.wait()
            assert ours.errors() == ["It stopped answering during a C-MOVE"]
            send(archive.move_port, first)
            send(archive.move_port, recent)  # this may be its push, which must not go unreported
        with fetching(tmp_path, archive, "move") as ours:
            send(archive.move_port, second)
            assert ours.fetched(~Image.wants_report) == ours.fetched() == uids(first, second)


@pytest.mark.parametrize("method", ["move", "get"])
def test_an_erased_patient_comes_back_by_no_retrieval_search_or_request(tmp_path, method):
    pushed, asked, erased = photo(125, days_ago(1)), threading.Event(), threading.Event()
    other = photo(125, days_ago(1), PatientID="P2")
    archive = Archive([photo(140, days_ago(2)), photo(141, "2021-01-01"), pushed, other])
    archive.before_sending = lambda: asked.set() or erased.wait(60)
    with archive, fetching(tmp_path, archive, method) as ours:
        ours.push(pushed)
        assert asked.wait(60)
        [(patient_id,)] = ours.rows(select(Patient.id))
        erase_patient(ours.database, ours.intake.store, patient_id, "test")
        erased.set()
        ours.ask(since=TODAY - timedelta(days=3))
        ours.ask(identifier="P1")
        ours.wait()
        assert ours.rows(select(Patient.identifier)) == [("P2",)] and ours.fetched() == uids(other)
        assert not ours.errors() and not ours.rows(select(Fetch.id).where(Fetch.identifier.is_not(None)))


def test_a_poll_reports_what_was_missed_with_its_priors_and_reaches_back_over_an_outage(tmp_path, database_url):
    missed, prior = photo(125, days_ago(1)), photo(140, "2021-01-01")
    in_outage, in_radiology = photo(125, days_ago(20), PatientID="P2"), photo(PatientID="P3", day=days_ago(1))
    capture = photo(day=days_ago(1), PatientID="P3", sop_class=uid.SecondaryCaptureImageStorage, Modality="OT")
    in_radiology.Modality, capture.StudyInstanceUID = "CT", in_radiology.StudyInstanceUID
    fetched_as_prior = photo(126, days_ago(2), PatientID="P4")
    with Archive([missed, prior, in_outage, in_radiology, capture, fetched_as_prior]) as archive:
        with fetching(tmp_path, archive, database_url=database_url) as ours:
            ours.push(photo(PatientID="P4", day=days_ago(0)))
            ours.wait()
            assert ours.fetched(~Image.wants_report) == ours.fetched() == uids(fetched_as_prior)
        with fetching(tmp_path, archive, poll_minutes=60, database_url=database_url) as ours:
            wait_for(lambda: ours.fetched(Image.wants_report) == uids(missed, fetched_as_prior))
            ours.wait()
            assert ours.fetched(~Image.wants_report) == uids(prior)
            with ours.database.write() as session:
                session.execute(update(Fetch).values(queued_at=now() - timedelta(days=19)))
        archive.asked_for.clear()
        with fetching(tmp_path, archive, poll_minutes=60, database_url=database_url) as ours:
            wait_for(lambda: in_outage.SOPInstanceUID in ours.fetched(Image.wants_report))
            ours.wait()
            assert archive.asked_for == [in_outage.SOPInstanceUID]


def test_an_outage_neither_hides_a_wildcard_nor_uses_up_tries(tmp_path):
    with Fetching(tmp_path, query_source=Archive([]).address) as ours:
        ours.stop_jobs()
        for identifier in ("P1", "*"):
            ours.push(photo(PatientID=identifier))
        with ours.database.write() as session:
            for _ in range(priors.MOST_TRIES + 1):
                session.execute(update(Fetch).values(due_at=now()))
                priors.unreachable(session, "down", 1)
        fetches = ours.rows(select(Fetch.state, Fetch.error).order_by(Fetch.id))
        assert fetches == [("pending", "down"), ("set_aside", priors.WILDCARD)]


def test_the_command_checks_what_it_is_given_and_waits_for_a_daemon(tmp_path, monkeypatch):
    def run(*arguments):
        result = CliRunner().invoke(app, ["fetch", "--data-dir", str(tmp_path / "data"), *arguments])
        return str(result.exception or result.output)

    assert "needs a query_source" in run()
    archive = Archive([old := photo(140, "2021-01-01"), recent := photo(130, days_ago(3)), photo(PatientID="P2")])
    monkeypatch.setenv("FUNDUSD_QUERY_SOURCE", archive.address)
    assert "would match other patients" in run("--patient", "P*")
    assert "needs an ID" in run("--patient", " ")
    assert "between 1900 and today" in run("--since", days_ago(-2))
    assert "needs destinations" in run("--send")
    assert run("--patient", "P1") == "Queued until the daemon starts.\n"
    with archive, fetching(tmp_path, archive) as ours:
        ours.wait()
        assert ours.fetched() == uids(old, recent) and ours.fetched(Image.wants_report) == uids(recent)


@given(st.dictionaries(st.integers(0, 400), st.integers(1, 99), max_size=12), st.integers(0, 500))
@settings(max_examples=15, deadline=None, derandomize=True)
def test_a_pacs_that_cuts_its_answers_off_still_gives_every_study_once(counts, days):
    last = date(2025, 1, 1)
    held = [(f"{last - timedelta(ago):%Y%m%d}", f"1.{ago}.{n}") for ago, count in counts.items() for n in range(count)]

    class Source:
        @contextmanager
        def searching(self):
            def find(level, StudyDate, **_):
                found = [each for each in held if StudyDate[:8] <= each[0] <= StudyDate[-8:]]
                return [dataset_of(StudyDate=day, StudyInstanceUID=study) for day, study in found[:100]]

            yield find

    periods = eye_images.studies_between(Source(), last - timedelta(days), last)
    expected = [study for day, study in held if day >= f"{last - timedelta(days):%Y%m%d}"]
    assert sorted(study.uid for period in periods for study in period) == sorted(expected)
