"""The whole loop with the real pipeline, between DCMTK's tools and with Orthanc."""

import json
import re
import subprocess
from contextlib import contextmanager
from datetime import datetime

import cv2
import pytest
from pydicom import dcmread, uid
from sqlalchemy import select

from daemon.reports.reading import values
from db.models import AuditEntry, Commitment, Image, StoredResult
from db.terms import State
from tests.support.daemon import ROOT, Daemon
from tests.support.orthanc import Orthanc
from tests.support.pacs import OUTPUT_CLASSES
from tests.support.photos import photo_file, retina
from tests.support.programs import require
from tests.support.reports import assert_valid
from tests.support.waiting import free_port, is_listening, wait_for


@contextmanager
def storescp(folder):
    folder.mkdir()
    port = free_port()
    with subprocess.Popen([require("storescp"), "--output-directory", folder, str(port)]) as process:
        try:
            wait_for(lambda: is_listening(port))
            yield f"STORESCP@127.0.0.1:{port}"
        finally:
            process.kill()


def test_a_pushed_photo_comes_back_as_a_valid_report_with_the_trends_numbers(tmp_path, database_url):
    turned = cv2.warpAffine(retina(), cv2.getRotationMatrix2D((705, 705), 3, 0.97), (1411, 1411))
    visits = {
        "first": photo_file(taken=datetime.fromisoformat("2024-01-01T09:00")),
        "second": photo_file(turned, taken=datetime.fromisoformat("2025-01-01T09:00"), syntax=uid.JPEGBaseline8Bit),
    }
    for name, file in visits.items():
        (tmp_path / name).write_bytes(file)
    with (
        storescp(tmp_path / "pacs") as pacs,
        Daemon(tmp_path, standin=False, destinations=[pacs], database_url=database_url) as daemon,
    ):
        address = ["-aec", "FUNDUSD", "127.0.0.1", str(daemon.port)]
        subprocess.run([require("echoscu"), *address], check=True)
        subprocess.run([require("storescu"), "-xy", *address, *(tmp_path / name for name in visits)], check=True)
        daemon.wait_idle()
        trend = json.loads(daemon.cli("trend", "P1", "--json").stdout)["eyes"]["L"]["visits"]
        assert daemon.stop() == 0

    received = list((tmp_path / "pacs").iterdir())
    for file in received:
        assert_valid(file)
    objects = [dcmread(file) for file in received]
    assert [visit["change"] for visit in trend] == ["baseline", "stable"]
    for visit in trend:
        in_study = {each.SOPClassUID: each for each in objects if each.StudyInstanceUID == visit["study_uid"]}
        assert set(OUTPUT_CLASSES[:2]) <= set(in_study)
        reported = values(in_study[uid.ComprehensiveSRStorage])
        assert 80 < reported["Arcade angle of the visit"] == pytest.approx(visit["angle_deg"], abs=0.06)
    assert reported["Change from previous visit"] == pytest.approx(trend[1]["change_deg"], abs=0.06)
    assert sum(each.SOPClassUID == uid.ComprehensiveSRStorage for each in objects) == 2


def test_orthanc_forwards_everything_and_gets_one_report_in_the_study_without_a_loop(tmp_path):
    [script] = re.findall(r"```lua\n(.*?)```", (ROOT / "docs/pacs.md").read_text(), re.DOTALL)
    daemon = Daemon(tmp_path, standin=False, allowed_senders=["ORTHANC@127.0.0.1"])
    with Orthanc(tmp_path / "orthanc", {"FUNDUSD": daemon.port}, script) as orthanc:
        daemon.settings["destinations"] = [orthanc.address]
        with daemon:
            photo = orthanc.upload(photo_file(PatientName="Muñoz^Inés", syntax=uid.JPEGBaseline8Bit))
            daemon.wait_for(lambda: daemon.count(StoredResult))
            daemon.wait_idle()
            _, *outputs = sorted(
                orthanc.instances(photo["ParentStudy"]), key=lambda each: each.Manufacturer == "fundusd"
            )
            skipped = AuditEntry.detail == "our own output, skipped"
            daemon.wait_for(lambda: daemon.count(AuditEntry, skipped) == len(outputs))
            daemon.wait_idle()
            assert daemon.rows(select(StoredResult.status)) == [("measured",)] and daemon.count(Image) == 1
            assert len(orthanc.instances()) == 1 + len(outputs)
            assert [each.PatientName for each in outputs if each.Modality == "SR"] == ["Muñoz^Inés"]

            asked = orthanc.http.post("/modalities/FUNDUSD/storage-commitment", json={"Resources": [photo["ID"]]})
            daemon.wait_for(lambda: daemon.count(Commitment, Commitment.state == State.DONE))
            assert orthanc.http.get(asked.json()["Path"]).json()["Status"] == "Success"
