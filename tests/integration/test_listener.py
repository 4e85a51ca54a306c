import socket
import stat
import struct
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from copy import deepcopy
from select import select as select_readable

import psutil
import pytest
from pydicom import dcmread, uid
from pynetdicom import build_context
from pynetdicom.sop_class import Verification
from sqlalchemy import delete, select

from daemon.dicom import limits
from daemon.dimse.internals import Incoming
from daemon.exceptions import BadFile
from daemon.runtime.store import DiskFull, Store
from daemon.settings import load_settings
from db.models import AuditEntry, Image, Patient, Run, StoredResult
from tests.support.daemon import Daemon
from tests.support.pacs import Pacs
from tests.support.standin import photo
from tests.support.wire import ABORT, Wire, association_request, command, data_of, fragment

SENDERS = ["CAMERA@127.0.0.1", {"ae_title": "SOUTH", "address": "127.0.0.0/24", "issuer": "SOUTH"}, "FAR@127.0.0.9"]


@pytest.fixture(scope="module")
def pacs():
    with Pacs() as pacs:
        yield pacs


@pytest.fixture(scope="module")
def daemon(tmp_path_factory, pacs):
    settings = {"destinations": [pacs.address], "allowed_senders": SENDERS, "max_associations": 24, "outputs": ["sr"]}
    with Daemon(tmp_path_factory.mktemp("listener"), **settings) as daemon:
        yield daemon


def images(daemon, dataset):
    return [row.Image for row in daemon.rows(select(Image).filter_by(sop_instance_uid=dataset.SOPInstanceUID))]


def outcome(daemon, dataset):
    daemon.wait_idle()
    query = select(StoredResult.status, StoredResult.reason, StoredResult.angle_deg).join(Image)
    [row] = daemon.rows(query.where(Image.sop_instance_uid == dataset.SOPInstanceUID))
    return row


def spooled(daemon):
    return list((daemon.data_dir / "incoming").iterdir())


def test_success_means_file_row_run_and_audit_entry(daemon):
    dataset = photo(side=700)
    assert daemon.push(dataset) == [0]
    [image] = images(daemon, dataset)
    assert dcmread(daemon.data_dir / f"images/{image.sha256[:2]}/{image.sha256}.dcm") == dataset
    assert daemon.count(Run, Run.image_id == image.id) == 1
    assert daemon.rows(select(AuditEntry.actor).filter_by(detail=f"image {image.id}")) == [("CAMERA@127.0.0.1",)]


def test_a_resend_is_a_success_without_rework_and_mends_the_file(daemon, pacs):
    dataset = photo(PatientID="RESEND")
    daemon.push(dataset)
    daemon.wait_idle()
    [image] = images(daemon, dataset)
    [file] = daemon.data_dir.rglob(f"{image.sha256}.dcm")
    file.write_bytes(b"damaged")
    assert daemon.push(dataset) == [0]
    daemon.wait_idle()
    assert (daemon.count(Run, Run.image_id == image.id), len(pacs.objects(about=dataset))) == (1, 1)
    assert dcmread(file) == dataset


def test_a_resend_that_was_written_out_afresh_is_recognised(daemon):
    dataset = photo(PatientID="AFRESH", PatientName="Muñoz^Inés")
    dataset.private_block(0x0051, "CAMERA", create=True).add_new(0x01, "DS", "1.5")
    daemon.push(dataset)
    dataset.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian
    dataset["AnatomicRegionSequence"].is_undefined_length = True
    assert daemon.push(dataset) == [0]
    assert [image.uid_conflict for image in images(daemon, dataset)] == [False]
    for change in ({"PatientName": "Muñoz^Ana"}, {"PixelData": dataset.PixelData[::-1]}):
        other = deepcopy(dataset)
        other.update(change)
        daemon.push(other)
    assert [image.uid_conflict for image in images(daemon, dataset) if not image.replaced_by_id] == [True] * 2
    assert daemon.rows(select(Patient.name).filter_by(identifier="AFRESH")) == [("Muñoz^Ana",)]


def test_the_same_uid_with_other_content_is_kept_and_flagged(daemon):
    first = photo(120)
    assert daemon.push(first, photo(130, SOPInstanceUID=first.SOPInstanceUID)) == [0, 0]
    assert [image.uid_conflict for image in images(daemon, first)] == [True, True]
    assert "share a UID with other content" in daemon.cli("status").stdout


def test_our_own_output_is_skipped_even_under_a_new_uid_or_without_its_marker(daemon, pacs):
    dataset = photo(PatientID="LOOP")
    daemon.push(dataset)
    daemon.wait_idle()
    [report] = pacs.objects(about=dataset)
    renamed, unmarked = deepcopy(report), deepcopy(report)
    unmarked.Manufacturer = unmarked.ManufacturerModelName = "A PACS that rewrites these"
    renamed.SOPInstanceUID = uid.generate_uid()
    runs = daemon.count(Run)
    assert daemon.push(report, renamed, unmarked) == [0, 0, 0]
    assert (images(daemon, report), daemon.count(Run)) == ([], runs)
    assert "fundusd wrote" in images(daemon, renamed)[0].skip_reason


@pytest.mark.parametrize(
    "sop_class", [uid.EncapsulatedPDFStorage, uid.OphthalmicTomographyImageStorage, "1.2.276.0.75.1"]
)
def test_other_objects_are_accepted_with_a_reason_and_no_report(daemon, pacs, sop_class):
    dataset = photo(sop_class=sop_class)
    assert daemon.push(dataset) == [0]
    daemon.wait_idle()
    assert images(daemon, dataset)[0].skip_reason.startswith("Not a retinal picture")
    assert not pacs.objects(about=dataset)


def test_bad_input_ends_with_a_reason_and_stops_nothing_else(daemon):
    truncated, garbage, empty, good = photo(), photo(), photo(PixelData=None), photo(PatientID="AFTER")
    with Wire(daemon.port) as wire:
        assert wire.store(truncated.SOPInstanceUID, data_of(truncated)[:-5000]) == 0
        assert wire.store(garbage.SOPInstanceUID, b"\x08\x00\x05\x00ZZ" + bytes(range(250))) == 0
    daemon.push(empty, good)
    for dataset in (truncated, garbage, empty):
        status, reason, angle = outcome(daemon, dataset)
        assert status in ("failed", "unsupported") and reason.endswith(".") and angle is None
    assert outcome(daemon, good) == ("measured", None, 128.4)
    assert outcome(daemon, truncated).reason in daemon.cli("status").stdout


@pytest.mark.filterwarnings("ignore:Invalid value")
def test_received_text_never_becomes_a_path(daemon):
    dataset = photo(PatientID="../../escaped", StudyInstanceUID="../escaped", SOPInstanceUID="../../../escaped")
    with Wire(daemon.port) as wire:
        assert wire.store(dataset.SOPInstanceUID, data_of(dataset)) == 0
    daemon.wait_idle()
    assert images(daemon, dataset) and not list(daemon.data_dir.parents[1].rglob("*escaped*"))


def test_files_are_private_and_the_log_names_nobody(daemon):
    daemon.push(photo(PatientID="SECRET123", PatientName="Mononym"), photo(PatientID="SECRET123", behaviour="raise"))
    daemon.wait_for(lambda: "MemoryError" in daemon.log and daemon.count(Run, Run.failures > 0))
    with daemon.database.write() as session:  # or it would be tried for ever
        session.execute(delete(Run).where(Run.failures > 0))
    daemon.push(photo(PatientID="SECRET123"))
    daemon.wait_idle()
    assert not [word for word in ("SECRET123", "Mononym", "Simulated") if word in daemon.log]
    shared = stat.S_IRWXG | stat.S_IRWXO
    assert not [path for path in (daemon.data_dir, *daemon.data_dir.rglob("*")) if path.stat().st_mode & shared]


def test_only_allowed_pairs_of_title_and_address_get_in(daemon):
    def echo(title, source):
        with daemon.associate([build_context(Verification)], title, bind_address=(source, 0)) as association:
            return association.is_established and association.send_c_echo().Status == 0

    assert echo("CAMERA", "127.0.0.1") and echo("FAR", "127.0.0.9")
    assert not echo("STRANGER", "127.0.0.1") and not echo("FAR", "127.0.0.1") and not echo("CAMERA", "127.0.1.1")
    daemon.wait_for(lambda: "Refused 'STRANGER'" in daemon.log and "Refused a connection from 127.0.1.1" in daemon.log)


def test_a_senders_issuer_applies_where_the_image_names_none(daemon):
    daemon.push(photo(PatientID="TWICE"))
    daemon.push(photo(PatientID="TWICE"), photo(PatientID="TWICE", IssuerOfPatientID="OWN"), ae_title="SOUTH")
    assert sorted(daemon.rows(select(Patient.issuer).filter_by(identifier="TWICE"))) == [("",), ("OWN",), ("SOUTH",)]


def test_given_a_choice_a_sender_is_not_made_to_lose_detail(daemon):
    offers = [[uid.MPEG2MPML, uid.JPEGBaseline8Bit, uid.ImplicitVRLittleEndian], [uid.MPEG2MPML, uid.JPEG2000]]
    contexts = [build_context(uid.VLPhotographicImageStorage, offer) for offer in [*offers, [uid.MPEG2MPML]]]
    with daemon.associate(contexts) as association:
        chosen = [context.transfer_syntax[0] for context in association.accepted_contexts]
    assert chosen == [uid.ImplicitVRLittleEndian, uid.JPEG2000, uid.MPEG2MPML]


def test_twenty_senders_at_once(daemon):
    batches = [[photo(sop_class=uid.RawDataStorage, PatientID="CROWD") for _ in range(3)] for _ in range(20)]
    before = daemon.count(Image)
    with ExitStack() as stack, ThreadPoolExecutor(20) as pool:
        wires = [stack.enter_context(Wire(daemon.port)) for _ in range(20)]
        statuses = pool.map(lambda w, batch: [w.store(d.SOPInstanceUID, data_of(d)) for d in batch], wires, batches)
        assert list(statuses) == [[0, 0, 0]] * 20
    assert daemon.count(Image) == before + 60


@pytest.mark.parametrize(
    ("sent", "answer", "logged"),
    [
        (association_request(b"CAMERA".ljust(16, b"\0")), 2, ""),
        (association_request(called=b"FUNDUSD".ljust(16, b"\0")), 2, ""),
        (association_request(called=b""), 2, ""),
        (association_request(b""), 3, "Refused '' at 127.0.0.1: its AE title is blank"),
        (association_request("KAMERÄ".encode("latin-1")), 3, "Refused 'KAMERÄ'"),
        (association_request()[:74].ljust(len(association_request()), b"?"), 7, "its request is malformed"),
        (b"GET / HTTP/1.0\r\n\r\n", None, "it does not speak DICOM"),
    ],
    ids=["calling NUL", "called NUL", "called blank", "calling blank", "not ASCII", "malformed", "HTTP"],
)
def test_padded_titles_are_accepted_and_every_refusal_is_logged(daemon, sent, answer, logged):
    with Wire(daemon.port, sent) as wire:
        assert wire.answer == answer
        if wire.accepted:
            dataset = photo()
            assert wire.store(dataset.SOPInstanceUID, data_of(dataset)) == 0
            assert images(daemon, dataset)[0].sender == "CAMERA"
    daemon.wait_for(lambda: logged in daemon.log, 30)


@pytest.mark.parametrize(("source", "logged"), [("127.0.1.2", "not in allowed_senders"), ("127.0.0.9", "oldest")])
def test_silent_connections_do_not_keep_a_camera_out(daemon, source, logged):
    with ExitStack() as stack:
        for _ in range(200):
            stack.enter_context(socket.create_connection(("127.0.0.1", daemon.port), 60, (source, 0)))
        assert daemon.push(photo()) == [0]
    lines = [line for line in daemon.log.splitlines() if f"Refused a connection from {source}" in line]
    assert 0 < len(lines) < 100 and logged in lines[0]


def test_when_every_place_is_taken_a_peer_that_trickles_gives_way_and_a_busy_one_does_not(daemon):
    dataset = photo(sop_class=uid.RawDataStorage, PixelData=None)
    with ExitStack() as stack:
        busy, *trickling = wires = [stack.enter_context(Wire(daemon.port)) for _ in range(24)]
        busy.begin(dataset.SOPInstanceUID, data_of(dataset))
        for wire in wires:
            wire.socket.sendall(fragment(bytes(2**16), last=False)[: None if wire is busy else 6])

        def camera_gets_in():
            busy.socket.sendall(fragment(bytes(2**15), last=False))
            for wire in trickling:
                wire.socket.sendall(b"\0")
            time.sleep(0.3)
            return daemon.push(photo()) == [0]

        daemon.wait_for(camera_gets_in, 30)
        assert busy.finish() == 0
    assert "max_associations (24) are busy" in daemon.log and "Closed the idle association" in daemon.log


def test_probes_and_broken_transfers_leave_nothing_behind(daemon):
    daemon.wait_ready()
    process, dataset = psutil.Process(daemon.process.pid), photo()
    descriptors = process.num_fds()
    for opening in [b"", b"GET / HTTP/1.0\r\n\r\n", b"\x01\x00\x00"] * 15:
        with socket.create_connection(("127.0.0.1", daemon.port)) as probe:
            probe.sendall(opening)
    daemon.wait_for(lambda: process.num_fds() <= descriptors + 4, 30)
    for ending in (ABORT, b"", struct.pack(">BxL", 4, 2**31), command("1.2") + fragment(b"..", last=False)):
        with Wire(daemon.port) as wire:
            wire.begin(dataset.SOPInstanceUID, data_of(dataset)[:2000])
            daemon.wait_for(lambda: spooled(daemon))
            wire.socket.sendall(ending)
            if ending:
                assert wire.read()[0] in (None, 7)
        daemon.wait_for(lambda: not spooled(daemon), 30)
    assert not images(daemon, dataset) and daemon.push(dataset) == [0]


def test_a_large_object_passes_through_without_filling_memory(daemon):
    process, dataset = psutil.Process(daemon.process.pid), photo(sop_class=uid.RawDataStorage, PixelData=None)
    before = process.memory_info().rss
    with Wire(daemon.port) as wire:
        wire.begin(dataset.SOPInstanceUID, data_of(dataset) + struct.pack("<HH2sxxL", 0x7FE0, 0x10, b"OB", 2**27))
        for _ in range(2**9):
            wire.socket.sendall(fragment(bytes(2**18), last=False))
        assert wire.finish() == 0
    assert images(daemon, dataset)[0].size_bytes > 2**27
    assert process.memory_info().rss - before < 2**25


def test_a_transfer_stops_being_written_at_the_size_limit_or_the_disks_reserve(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 1000)
    for reserve, refusal in ((0, BadFile), (2**40, DiskFull)):
        store = Store(load_settings(data_dir=tmp_path, min_free_mb=reserve))
        store.prepare()
        incoming = Incoming(store.spool, store)
        for _ in range(3):
            incoming.write(bytes(600))
        assert not list((tmp_path / "incoming").iterdir())
        with pytest.raises(refusal):
            incoming.spool()


def test_a_full_disk_is_out_of_resources_and_a_stalled_sender_loses_its_place(tmp_path):
    with Daemon(tmp_path, min_free_mb=2**40, network_timeout_seconds=3, max_associations=1) as daemon:
        assert daemon.push(photo()) == [0xA700]
        assert (daemon.count(Image), spooled(daemon), daemon.health().json()["checks"]["disk"]) == (0, [], False)
        with daemon.wait_for(lambda: (wire := Wire(daemon.port)).accepted and wire) as stalled:
            unsent = iter(command("1.2"))

            def is_closed():
                stalled.socket.sendall(bytes([next(unsent)]))
                return select_readable([stalled.socket], [], [], 0.2)[0]

            daemon.wait_for(is_closed)
            assert "it stalled for 3 seconds" in daemon.log
            daemon.wait_for(lambda: daemon.push(photo()) == [0xA700])
