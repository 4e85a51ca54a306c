"""Holds the conformance statement's tables against the code."""

import re

import pytest
from pydicom.uid import UID
from pynetdicom import AE
from pynetdicom._globals import APPLICATION_CONTEXT_NAME

from daemon.dicom import limits
from daemon.dicom.header import IMAGE_CLASSES
from daemon.dicom.syntaxes import DECODABLE
from daemon.dimse import connection, internals, query_retrieve, storage_scp
from daemon.dimse.association import configure
from daemon.settings import load_settings
from tests.support.commitment import Requester
from tests.support.daemon import ROOT, Daemon
from tests.support.reports import Clinic
from tests.support.standin import photo
from tests.support.wire import Wire, command


def table(heading):
    """The first two columns of the first table under a heading."""
    page = (ROOT / "docs/conformance.md").read_text()
    rows = re.search(rf"^## {heading}\n.*?^\|---.*?\n(.*?\|\n)(?!\|)", page, re.MULTILINE | re.DOTALL)[1]
    return dict(re.findall(r"^\| (.*?) \| (.*?) \|", rows, re.MULTILINE))


def named(uids):
    return {UID(each).name: each for each in uids}


def test_identification():
    entity = configure(AE(), load_settings())
    assert list(table("Identification").values()) == [
        APPLICATION_CONTEXT_NAME,
        entity.implementation_class_uid,
        entity.implementation_version_name,
        str(entity.maximum_pdu_size),
    ]


def test_what_is_received():
    assert table("Services offered") == named(storage_scp.SERVICES)
    assert table("Classes analysed") == named(IMAGE_CLASSES)
    assert table("Transfer syntaxes decoded") == named(DECODABLE)


@pytest.mark.parametrize("database_url", [None])
def test_what_is_sent(settings, database):
    clinic = Clinic(settings, database)
    clinic.photo()
    assert table("Classes sent") == named(each.SOPClassUID for each in clinic.write())


def test_what_is_asked():
    assert table("Queries sent") == named([query_retrieve.FIND, query_retrieve.MOVE, query_retrieve.GET])


def test_statuses(tmp_path):
    """Each documented status is drawn from a running daemon."""
    stored, lost, requester = photo(), photo(), Requester()
    with Daemon(tmp_path) as daemon:
        seen = set(daemon.push(lost))
        daemon.wait_idle()
        next((daemon.data_dir / "images").rglob("*.dcm")).unlink()
        with Wire(daemon.port) as wire:
            wire.socket.sendall(command("1.2", with_data=False))
            seen.add(wire.status())
        daemon.push(stored)
        asked = [(lost.SOPClassUID, lost.SOPInstanceUID), (lost.SOPClassUID, "1.2.3"), ("1.2", stored.SOPInstanceUID)]
        with requester.ask(daemon, "CAMERA", asked):
            seen |= {item.FailureReason for item in requester.reports.get(timeout=60)[1].FailedSOPSequence}
        for instances, action in (([], 1), (asked, 2)):
            with requester.ask(daemon, "CAMERA", instances, action) as (status, _):
                seen.add(status)
        (daemon.data_dir / "incoming").rmdir()
        seen |= set(daemon.push(photo()))
    assert set(table("Statuses returned")) == {f"0x{status:04X}" for status in seen}


def test_limits():
    settings = load_settings()
    assert list(map(float, table("Limits").values())) == [
        limits.MAX_FILE_BYTES / 2**20,
        limits.MAX_HEADER_BYTES / 2**20,
        limits.MAX_HEADER_PARTS,
        limits.MAX_INFLATED_BYTES / 2**20,
        limits.MAX_PIXELS / 10**6,
        limits.MAX_FRAMES,
        connection.LARGEST_PDU_BYTES / 2**20,
        internals.LARGEST_MESSAGE_BYTES / 2**20,
        settings.max_associations,
        settings.network_timeout_seconds,
    ]
