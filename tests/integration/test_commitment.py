import pytest
from pydicom.uid import CTImageStorage
from sqlalchemy import select

from db.models import Commitment, Image
from db.terms import State
from tests.support.commitment import Requester
from tests.support.daemon import Daemon
from tests.support.standin import photo


@pytest.fixture(scope="module")
def requester():
    return Requester()


@pytest.fixture(scope="module")
def daemon(tmp_path_factory, requester):
    archive = {"ae_title": "ARCHIVE", "address": "127.0.0.1", "commitment_port": requester.port}
    with Daemon(tmp_path_factory.mktemp("commitment"), allowed_senders=["CAMERA@127.0.0.1", archive]) as daemon:
        yield daemon


def uids(dataset):
    return dataset.SOPClassUID, dataset.SOPInstanceUID


def test_only_an_intact_copy_is_committed(daemon, requester):
    safe, damaged, unsent = photo(), photo(), photo()
    daemon.push(safe, damaged)
    daemon.wait_idle()
    [(sha256,)] = daemon.rows(select(Image.sha256).filter_by(sop_instance_uid=damaged.SOPInstanceUID))
    [file] = daemon.data_dir.rglob(f"{sha256}.dcm")
    file.write_bytes(file.read_bytes()[:-1] + b"!")
    asked = [uids(safe), uids(damaged), uids(unsent), (CTImageStorage, safe.SOPInstanceUID)]
    with requester.ask(daemon, "CAMERA", asked) as (status, transaction_uid):
        event_type, report = requester.reports.get(timeout=60)
        daemon.wait_idle()
    assert (status, event_type, report.TransactionUID) == (0, 2, transaction_uid)
    assert [item.ReferencedSOPInstanceUID for item in report.ReferencedSOPSequence] == [safe.SOPInstanceUID]
    assert [item.FailureReason for item in report.FailedSOPSequence] == [0x0110, 0x0112, 0x0119]
    assert daemon.rows(select(Commitment.state).filter_by(transaction_uid=transaction_uid)) == [(State.DONE,)]
    assert daemon.rows(select(Image.committed).filter_by(sop_instance_uid=safe.SOPInstanceUID)) == [(True,)]


def test_an_empty_request_is_refused(daemon, requester):
    with requester.ask(daemon, "CAMERA", []) as (status, _):
        assert status == 0x0115


def test_an_answer_on_a_new_association_survives_a_crash(daemon, requester):
    daemon.push(dataset := photo())
    with requester.ask(daemon, "ARCHIVE", [uids(dataset)]) as (status, transaction_uid):
        assert status == 0
    daemon.wait_for(lambda: daemon.count(Commitment, Commitment.failures > 0))
    daemon.kill()
    with requester:
        daemon.start().wait_idle()
    event_type, report = requester.reports.get_nowait()
    assert (event_type, report.TransactionUID, "FailedSOPSequence" in report) == (1, transaction_uid, False)
