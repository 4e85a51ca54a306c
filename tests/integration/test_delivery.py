import socket
import threading

import numpy as np
import pytest
from pydicom.uid import ComprehensiveSRStorage, ImplicitVRLittleEndian, SecondaryCaptureImageStorage
from pynetdicom import build_context
from sqlalchemy import select, update

from daemon.dimse.association import CallFailed, associate
from daemon.settings import load_settings
from daemon.settings.peers import Peer
from db.clock import now
from db.models import AuditEntry, Delivery, Output
from db.terms import Action, State
from tests.support.daemon import Daemon
from tests.support.pacs import OUTPUT_CLASSES, Pacs
from tests.support.results import measured_result
from tests.support.standin import photo


@pytest.fixture(scope="module")
def pacs():
    with Pacs() as pacs:
        yield pacs


@pytest.fixture(scope="module")
def daemon(tmp_path_factory, pacs):
    with Daemon(tmp_path_factory.mktemp("delivery"), destinations=[pacs.address], network_timeout_seconds=4) as daemon:
        yield daemon


def waiting(daemon, *conditions):
    return daemon.count(Delivery, Delivery.state == State.PENDING, *conditions)


def test_a_backlog_goes_at_once_after_a_restart_on_one_association(daemon, pacs):
    pacs.stop()
    datasets = [photo(PatientID=f"DOWN{number}") for number in range(3)]
    daemon.push(datasets)
    daemon.wait_for(lambda: waiting(daemon, Delivery.failures > 0) == 12)
    assert "12 × delivery to PACS, retrying" in (status := daemon.cli("status").stdout)
    assert "Connection refused" in status
    assert daemon.stop() == 0
    with daemon.database.write() as session:
        session.execute(update(Delivery).values(due_at=now().replace(year=2999)))
    pacs.start()
    daemon.start().wait_idle()
    assert (len(pacs.stored), pacs.associations) == (12, 1)
    assert not any(each.original_encoding[0] for each in pacs.stored.values()), "converted to implicit VR needlessly"
    assert daemon.count(AuditEntry, AuditEntry.action == Action.DELIVER) == 12


@pytest.mark.parametrize("trouble", ["refuses", "aborts", "stalls"])
def test_the_same_bytes_are_sent_until_they_are_accepted(daemon, pacs, trouble):
    troubled, over = [], threading.Event()

    def answer(event):
        if troubled:
            return 0
        troubled.append(event.request.AffectedSOPInstanceUID)
        if trouble == "aborts":
            event.assoc.abort()
        if trouble == "stalls":
            over.wait(120)
        return 0xA700

    pacs.answer = answer
    daemon.push(dataset := photo(PatientID=trouble))
    daemon.wait_idle()
    over.set()
    assert [each.SOPInstanceUID for each in pacs.objects(SecondaryCaptureImageStorage, dataset)] == troubled
    first, second = pacs.offered[troubled[0]]
    assert first == second


@pytest.mark.parametrize("status", [0xB000, 0x0111])
def test_a_warning_or_a_duplicate_counts_as_delivered(daemon, pacs, status):
    pacs.answer = lambda event: status
    daemon.push(photo(PatientID="WARNED"))
    daemon.wait_idle()
    assert not daemon.count(Delivery, Delivery.state != State.DONE)


def test_a_segmentation_is_kept_small_until_it_arrives_whole_and_then_only_the_sr_is_kept(daemon, pacs):
    outputs, sizes = daemon.data_dir / "outputs", {}

    def measure(event):
        [(name,)] = daemon.rows(
            select(Output.file_name).filter_by(sop_instance_uid=event.request.AffectedSOPInstanceUID)
        )
        sizes[name] = next(outputs.rglob(f"{name}.dcm")).stat().st_size
        return 0

    pacs.answer = measure
    daemon.push(dataset := photo(side=1500, PatientID="MASKS"))
    daemon.wait_idle()
    [masks] = pacs.objects(OUTPUT_CLASSES[2], dataset)
    found = [
        each.mask((1500, 1500)) for each in measured_result((1500, 1500)).retinopathy.regions.values() if each.count
    ]
    assert np.array_equal(masks.pixel_array, found)
    [(name,)] = daemon.rows(select(Output.file_name).filter_by(sop_instance_uid=masks.SOPInstanceUID))
    assert sizes[name] < len(masks.PixelData) / 20
    daemon.wait_for(lambda: {path.stem.rpartition("-")[2] for path in outputs.rglob("*.dcm")} == {"sr"})


@pytest.mark.parametrize(("backlog", "words"), [(0, "timed out"), (8, "did not answer")])
def test_a_call_to_a_silent_pacs_ends(backlog, words):
    with socket.create_server(("127.0.0.1", 0), backlog=backlog) as silent:
        peer = Peer(ae_title="PACS", host="127.0.0.1", port=silent.getsockname()[1])
        settings, contexts = load_settings(network_timeout_seconds=0.3), [build_context(ComprehensiveSRStorage)]
        with (
            socket.create_connection(silent.getsockname()),  # fills a backlog of 0, so that the next goes unanswered
            pytest.raises(CallFailed, match=words),
            associate(settings, peer, contexts),
        ):
            pass


def test_each_destination_gets_what_it_takes_whatever_the_others_do(tmp_path):
    down, old = Pacs(ae_title="DOWN"), Pacs([], ae_title="OLD")
    old.entity.add_supported_context(ComprehensiveSRStorage, ImplicitVRLittleEndian)
    old.entity.add_supported_context(SecondaryCaptureImageStorage, ImplicitVRLittleEndian)
    with old, Daemon(tmp_path, destinations=[down.address, old.address]) as daemon:
        daemon.push(photo())
        aside = select(Output.kind).join(Delivery).where(Delivery.state == State.SET_ASIDE)
        daemon.wait_for(lambda: sorted(daemon.rows(aside)) == [("pdf",), ("segmentation",)])
        [overlay] = old.objects(SecondaryCaptureImageStorage)  # it takes no JPEG
        assert (overlay.PhotometricInterpretation, overlay.pixel_array.shape[2]) == ("RGB", 3)
        assert {each.SOPClassUID for each in old.stored.values()} == set(OUTPUT_CLASSES[:2])
        assert "It does not accept Segmentation Storage" in daemon.cli("status").stdout

        old.stop()
        old.entity.add_supported_context(OUTPUT_CLASSES[2])
        old.start()
        assert "delivery" in daemon.cli("retry").stdout
        daemon.wait_for(lambda: len(old.stored) == 3)
        assert waiting(daemon, Delivery.destination == "DOWN") == 4
