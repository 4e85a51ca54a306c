"""Holds the conformance statement's tables against the code."""

import re
from pathlib import Path

from pydicom.uid import UID, ExplicitVRLittleEndian
from pynetdicom._globals import APPLICATION_CONTEXT_NAME

from daemon.analysis.decoding.files import preview
from daemon.analysis.result import Analysis
from daemon.dicom import limits
from daemon.dicom.header import IMAGE_CLASSES
from daemon.dicom.syntaxes import DECODABLE
from daemon.dimse import commitment, connection, query_retrieve, receiving, storage_scp
from daemon.dimse.association import Entity
from daemon.reports.build import build_reports
from daemon.settings import load_settings
from tests.support.daemon import ROOT
from tests.support.photos import photo_file, retina
from tests.support.results import measured_result


def table(heading):
    """The first two columns of the first table under a heading."""
    page = (ROOT / "docs/conformance.md").read_text()
    rows = re.search(rf"^## {heading}\n.*?^\|---.*?\n(.*?\|\n)(?!\|)", page, re.MULTILINE | re.DOTALL)[1]
    return dict(re.findall(r"^\| (.*?) \| (.*?) \|", rows, re.MULTILINE))


def named(uids):
    return {UID(each).name: each for each in uids}


def test_identification():
    entity = Entity(load_settings())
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


def test_what_is_sent():
    analysis = Analysis(measured_result((256, 256)), preview(retina(256)))
    reports = build_reports(photo_file(retina(256)), analysis, "fingerprint")
    assert table("Classes sent") == named(report.reference.sop_class_uid for report in reports)
    assert {report.transfer_syntax_uid for report in reports} == {ExplicitVRLittleEndian}


def test_what_is_asked():
    assert table("Queries sent") == named([query_retrieve.FIND, query_retrieve.MOVE, query_retrieve.GET])


def test_statuses():
    source = "".join(Path(module.__file__).read_text() for module in (storage_scp, commitment))
    assert set(table("Statuses returned")) == set(re.findall(r"\b0x[0-9A-F]{4}\b", source))


def test_limits():
    settings = load_settings()
    assert list(map(float, table("Limits").values())) == [
        limits.MAX_FILE_BYTES / 2**20,
        limits.MAX_HEADER_BYTES / 2**20,
        limits.MAX_PIXELS / 10**6,
        limits.MAX_FRAMES,
        connection.LARGEST_PDU_BYTES / 2**20,
        receiving.LARGEST_MESSAGE_BYTES / 2**20,
        settings.max_associations,
        settings.network_timeout_seconds,
    ]
