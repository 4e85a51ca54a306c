"""Fetching a patient's earlier images from a real PACS."""

import json
import time

import pytest
from pydicom import uid
from pynetdicom import build_context
from sqlalchemy import select

from daemon.dicom.parsing import dataset_of
from daemon.dimse.association import associate
from daemon.dimse.query_retrieve import FIND
from daemon.settings import load_settings
from db.models import Fetch, Image, Patient
from db.terms import Origin
from tests.support.daemon import Daemon
from tests.support.orthanc import Orthanc
from tests.support.photos import encode
from tests.support.reports import change
from tests.support.standin import photo
from tests.support.waiting import free_port


def connected(tmp_path, method, known_port=True, **settings):
    """Neither is started yet."""
    port = free_port()
    orthanc = Orthanc(tmp_path / "orthanc", {"FUNDUSD": port if known_port else free_port()})
    source = {"query_source": orthanc.address, "query_method": method, "destinations": [orthanc.address]}
    return orthanc, Daemon(tmp_path, port=port, outputs=["sr"], **source | settings)


def fetched(daemon):
    return {each for (each,) in daemon.rows(select(Image.sop_instance_uid).where(Image.origin == Origin.FETCHED))}


@pytest.mark.parametrize("method", ["move", "get"])
def test_the_first_report_compares_with_what_the_pacs_holds_of_this_patient_alone(tmp_path, method):
    born = {"PatientBirthDate": "19580312"}
    earlier = [
        photo(140, "2021-01-01", **born),
        photo(139, "2022-01-01", sop_class=uid.VLPhotographicImageStorage, Modality="XC", **born),
        photo(100, "2022-01-01", ImageLaterality="R", syntax=uid.JPEGBaseline8Bit, **born),
    ]
    others = [
        photo(90, "2020-01-01", PatientID="P10"),
        photo(90, "2020-01-01", IssuerOfPatientID="ELSEWHERE", **born),
        photo(90, "2020-01-01", PatientBirthDate="19990101"),
        photo(90, "2020-01-01", sop_class=uid.CTImageStorage, Modality="CT", **born),
        photo(90, "2020-01-01", sop_class=uid.OphthalmicTomographyImageStorage, Modality="OPT", **born),
        photo(90, "2020-01-01", sop_class=uid.VLPhotographicImageStorage, Modality="XC", BodyPartExamined="FOOT"),
    ]
    today = photo(125, "2025-01-01", **born)
    orthanc, daemon = connected(tmp_path, method)
    with orthanc, daemon:
        for each in (*earlier, *others, today):
            orthanc.upload(encode(each))
        assert daemon.push(today) == [0]
        daemon.wait_idle()
        assert fetched(daemon) == {each.SOPInstanceUID for each in earlier}
        assert daemon.count(Image) == 4
        (report,) = [each for each in orthanc.instances() if each.Modality == "SR"]
        assert report.StudyInstanceUID == today.StudyInstanceUID
        assert change(report) == "Narrowed"

        orthanc.upload(encode(photo(141, "2019-01-01", **born)))
        daemon.push(photo(124, "2026-01-01", **born))
        daemon.wait_idle()
        visits = json.loads(daemon.cli("trend", "P1", "--json").stdout)["eyes"]["L"]["visits"]
        assert [visit["angle_deg"] for visit in visits] == [141, 140, 139, 125, 124]


def test_a_pacs_that_is_down_is_waited_for_and_no_id_is_a_wildcard(tmp_path, database_url):
    orthanc, daemon = connected(tmp_path, "get", database_url=database_url, destinations=[])
    earlier, imported = photo(140, "2021-01-01", PatientID="Søren/7"), photo(139, "2022-01-01", PatientID="Søren/7")
    (tmp_path / "imported").write_bytes(encode(imported))
    with daemon:
        assert daemon.cli("import", tmp_path / "imported").returncode == 0
        daemon.push(photo(PatientID="Søren/7"), photo(PatientID="*"))
        daemon.wait_for(lambda: daemon.count(Fetch, Fetch.error.is_not(None)) == 2)
        status = daemon.cli("status").stdout
        assert "Cannot connect" in status and "would match other patients" in status and "Søren" not in status
        daemon.stop()
        with orthanc:
            for each in (earlier, imported, photo(PatientID="P2")):
                orthanc.upload(encode(each))
            daemon.start()
            daemon.wait_idle()
        assert fetched(daemon) == {earlier.SOPInstanceUID}
        assert daemon.rows(select(Patient.identifier).join(Fetch).where(Fetch.error.is_not(None))) == [("*",)]


def test_a_move_that_cannot_reach_us_says_so(tmp_path):
    orthanc, daemon = connected(tmp_path, "move", known_port=False)
    with orthanc, daemon:
        orthanc.upload(encode(photo(140, "2021-01-01")))
        daemon.push(photo())
        error = daemon.wait_for(lambda: daemon.rows(select(Fetch.error))[0][0])
        assert "allowed_senders" in error


def test_no_answer_is_lost_to_the_associations_own_thread(tmp_path):
    """In a busy process, pynetdicom's thread wakes late from one request and finds the answer to the next."""
    with Orthanc(tmp_path, {"FUNDUSD": free_port()}) as orthanc:
        orthanc.upload(encode(photo()))
        settings = load_settings(query_source=orthanc.address, network_timeout_seconds=20)
        with associate(settings, settings.query_source, [build_context(FIND)]) as association:
            answers = association.send_c_find(dataset_of(QueryRetrieveLevel="STUDY", PatientID="P1"), FIND)
            association._reactor_checkpoint.set()
            time.sleep(0.5)
            assert [status.get("Status") for status, _ in answers] == [0xFF00, 0]
