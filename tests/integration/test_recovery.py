"""Under each fault the daemon says what is wrong, and afterwards goes on by itself."""

import json
import subprocess
import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import MagicMock, patch

import pytest
from pydicom.uid import SegmentationStorage
from sqlalchemy import select

from daemon.dicom.parsing import encode
from daemon.jobs.compare import ComparisonDispatcher
from daemon.verdicts.verdict import work_out
from db.history import eyes
from db.models import Delivery, Image, Run, StoredResult
from db.queues.tasks import MOST_TRIES
from db.terms import State
from tests.support.daemon import ROOT, Daemon
from tests.support.pacs import Pacs
from tests.support.reports import Clinic
from tests.support.standin import TOOLKIT, photo
from tests.support.waiting import wait_for


@pytest.fixture(scope="module")
def pacs():
    with Pacs() as pacs:
        yield pacs


@pytest.fixture(scope="module")
def daemon(tmp_path_factory, pacs):
    folder = tmp_path_factory.mktemp("recovery")
    settings = {"destinations": [pacs.address], "outputs": ["sr", "segmentation"], "network_timeout_seconds": 600}
    with Daemon(folder, env={"STANDIN_BROKEN": str(folder / "broken")}, **settings) as daemon:
        daemon.wait_ready()
        yield daemon


@pytest.fixture
def broken(daemon):
    """While this file exists the device fails. It must not outlast a failed test, since the daemon is shared."""
    (flag := daemon.data_dir.parent / "broken").touch()
    yield flag
    flag.unlink(missing_ok=True)


def is_healthy(daemon):
    return daemon.wait_for(lambda: daemon.health().is_success)


def test_a_lasting_device_error_sets_nothing_aside_and_tells_the_pacs_nothing(daemon, pacs, broken):
    datasets = [photo(PatientID=f"DEVICE{number}") for number in range(3)]
    daemon.push(datasets)
    daemon.wait_for(lambda: "workers" in daemon.failing())
    with daemon.database.write() as session:  # as if it had lasted
        for run in session.scalars(select(Run)):
            run.failures = MOST_TRIES
    daemon.wait_for(lambda: daemon.count(Run, Run.failures > MOST_TRIES))
    problem = "Problem: No analysis worker is ready. The worker's device or memory failed"
    daemon.wait_for(lambda: problem in daemon.cli("status").stdout)  # it comes with the next heartbeat
    assert not (daemon.count(Run, Run.state != State.PENDING) or pacs.offered)
    broken.unlink()  # the stand-in's process stays broken, as CUDA's does
    daemon.wait_idle()
    assert is_healthy(daemon) and daemon.rows(select(StoredResult.status)) == [("measured",)] * 3


def test_a_locked_database_is_answered_with_out_of_resources_for_all_senders_at_once(daemon):
    with ThreadPoolExecutor(3) as senders, daemon.database.write():
        # The senders give up after 30 s, so these answers did not each wait their turn.
        assert list(senders.map(daemon.push, [photo() for _ in range(3)])) == [[0xA700]] * 3
        assert "database" in daemon.failing()
    assert is_healthy(daemon) and daemon.push(photo(PatientID="UNLOCKED")) == [0]
    daemon.wait_idle()


def test_while_the_database_takes_no_writes_each_object_is_sent_once(daemon, pacs):
    locked, datasets = threading.Event(), [photo(PatientID=f"ONCE{number}") for number in range(2)]
    before = set(pacs.offered)
    pacs.answer = lambda event: locked.wait(120) and 0
    daemon.push(datasets)
    daemon.wait_for(lambda: daemon.count(Delivery, Delivery.state == State.PENDING) == 4)
    with daemon.database.write():
        locked.set()
        daemon.wait_for(lambda: len(pacs.stored.keys() - before) == 4)
        daemon.wait_for(lambda: "Delivery to PACS@" in daemon.log and "stages" in daemon.failing())
    daemon.wait_idle()
    assert is_healthy(daemon) and Counter(len(pacs.offered[uid]) for uid in pacs.offered.keys() - before) == {1: 4}


def test_a_pacs_that_hangs_on_segmentations_still_gets_every_sr(daemon, pacs):
    over = threading.Event()
    pacs.answer = lambda event: (event.request.AffectedSOPClassUID == SegmentationStorage and over.wait(600) and 0) or 0
    try:
        for number in range(2):
            daemon.push(dataset := photo(PatientID=f"HANG{number}"))
            daemon.wait_for(lambda sent=dataset: pacs.objects(about=sent))
        assert not pacs.objects(SegmentationStorage, dataset)
    finally:
        over.set()
    daemon.wait_idle()
    assert pacs.objects(SegmentationStorage, dataset)


def test_a_missing_file_is_noticed_and_a_resend_mends_it(daemon):
    daemon.push(dataset := photo(PatientID="LOST"))
    daemon.wait_idle()
    [(sha256,)] = daemon.rows(select(Image.sha256).filter_by(sop_instance_uid=dataset.SOPInstanceUID))
    next(daemon.data_dir.rglob(f"{sha256}.dcm")).unlink()
    daemon.wait_for(lambda: "files" in daemon.failing())
    status = json.loads(daemon.cli("status", "--json").stdout)
    assert status["broken_files"] == 1 and status["disk"]["days"] > 0 and f"{sha256}.dcm" in daemon.log
    daemon.push(dataset)
    assert is_healthy(daemon)


def test_deliveries_for_a_title_that_is_gone_are_named_and_can_be_redirected_or_dropped(daemon, pacs):
    pacs.answer = lambda event: 0xA700
    daemon.push(dataset := photo(PatientID="RENAMED"))
    daemon.wait_for(lambda: daemon.count(Delivery, Delivery.state == State.PENDING, Delivery.failures > 0) == 2)
    daemon.stop()
    with daemon.database.write() as session:
        first, second = session.scalars(select(Delivery).filter_by(state=State.PENDING).order_by(Delivery.id))
        first.destination, second.destination = "GONE", "OLD"
    pacs.answer = lambda event: 0
    daemon.start().wait_ready()
    said = daemon.cli("retry").stdout
    assert "1 × delivery to OLD. No destination" in said and "Trying now" not in said
    assert daemon.count(Delivery, Delivery.state == State.SET_ASIDE) == 2
    assert daemon.cli("retry", "--redirect", "OLD=PASC").stderr.endswith("destination's title: PACS\n")
    assert daemon.cli("retry", "--redirect", "OLD=PACS").stdout == "1 × delivery to OLD redirected to PACS.\n"
    assert daemon.cli("retry", "--drop", "GONE").stdout == "1 × delivery to GONE dropped.\n"
    daemon.wait_idle()
    assert [each.Modality for each in pacs.stored.values() if each.PatientID == dataset.PatientID] == ["SR"]


def test_an_import_that_is_analysing_gives_way_to_the_daemon(tmp_path):
    (archive := tmp_path / "photo.dcm").write_bytes(encode(photo()))
    daemon = Daemon(tmp_path)
    standin = "from tests.support.standin import *; Toolkit.__init__.__defaults__ = tuple(vars(TOOLKIT).values())"
    command = [sys.executable, "-c", f"{standin}; from daemon.cli import main; main()", "import", archive]
    environment = daemon.environment | {"STANDIN_SECONDS": "3600"}
    with subprocess.Popen(command, cwd=ROOT, env=environment, stdout=subprocess.PIPE, text=True) as daemon.process:
        importing = daemon.process
        try:
            wait_for(daemon.workers)
            assert daemon.cli("status").stdout.startswith("fundusd is not running")
            with daemon:
                assert importing.communicate(timeout=180)[0].endswith("Images: 1 measured.\n")
        finally:
            importing.kill()


def test_an_eye_that_cannot_be_compared_holds_up_no_other_and_is_named(settings, database):
    def work_out_but_the_first(session, eye_id, *given):
        if eye_id == 1:
            raise KeyError
        return work_out(session, eye_id, *given)

    clinic = Clinic(settings, database)
    clinic.photo(PatientID="ODD")
    clinic.photo(PatientID="PLAIN")
    stage = ComparisonDispatcher(MagicMock(settings=settings, database=database, toolkit=TOOLKIT))
    worker = MagicMock(run=lambda task, _: task())
    with patch("daemon.workers.local_tasks.work_out", work_out_but_the_first), database.read() as session:
        outcomes = stage.perform(worker, stage.claim(session, worker, []))
    stage.record(list(outcomes.values()))
    with database.read() as session:
        assert (eyes.outdated(session, 2), stage.claim(session, worker, [])) == ([1], None)
    assert "eye 1 cannot be compared: KeyError" in stage.failure()
