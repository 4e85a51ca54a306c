"""A clinic's mix-ups, put right in Orthanc and with the commands."""

import json

import pytest
from pydicom.uid import ComprehensiveSRStorage
from sqlalchemy import select

from daemon.dicom.parsing import encode
from daemon.reports.reading import summary, verdicts
from db.models import Image, Patient, StoredResult
from tests.support.daemon import Daemon
from tests.support.filing import ANN, BOB, BOB_AS_7, rejection_note
from tests.support.orthanc import Orthanc
from tests.support.standin import photo
from tests.support.waiting import free_port


class Site:
    def __init__(self, daemon, orthanc):
        self.daemon, self.orthanc = daemon, orthanc

    def forward(self, *resources):
        self.orthanc.http.post("/modalities/FUNDUSD/store", json=resources).raise_for_status()
        self.daemon.wait_idle()

    def send(self, *datasets):
        """Returns Orthanc's ids of the last one."""
        ids = [self.orthanc.upload(encode(each)) for each in datasets]
        self.forward(*(each["ID"] for each in ids))
        return ids[-1]

    def run(self, *arguments):
        done = self.daemon.cli(*arguments)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def changes(self, patient):
        eyes = json.loads(self.run("trend", patient, "--json"))["eyes"]
        return {side: [visit["change"] for visit in eye["visits"]] for side, eye in eyes.items()}

    def newest_report(self, patient, about):
        self.daemon.wait_idle()
        wanted = ComprehensiveSRStorage, patient, about.StudyInstanceUID
        found = [ds for ds in self.orthanc.instances() if (ds.SOPClassUID, ds.PatientID, ds.StudyInstanceUID) == wanted]
        return max(found, key=lambda report: report.InstanceNumber)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("corrections"), free_port()
    with (
        Orthanc(folder / "orthanc", {"FUNDUSD": port}) as orthanc,
        Daemon(folder, port=port, destinations=[orthanc.address], outputs=["sr"]) as daemon,
    ):
        yield Site(daemon, orthanc)


def test_a_study_that_orthanc_moves_or_rejects_leaves_the_wrong_history_and_its_report(site):
    wrong = photo(110, "2022-01-01", PatientID="WRONG", PatientName="Wrong^Wanda")
    instance = site.send(photo(130, "2020-01-01", PatientID="WRONG", PatientName="Wrong^Wanda"), wrong)["ID"]
    assert verdicts(site.newest_report("WRONG", wrong))
    modification = {
        "Replace": {"PatientID": "RIGHT", "PatientName": "Right^Rita"},
        "Keep": ["StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID"],
        "Force": True,
    }
    corrected = site.orthanc.http.post(f"/instances/{instance}/modify", json=modification).raise_for_status().content
    site.forward(site.orthanc.upload(corrected)["ID"])
    assert (site.changes("WRONG"), site.changes("RIGHT")) == ({"L": ["baseline"]}, {"L": ["baseline"]})
    assert not verdicts(site.newest_report("WRONG", wrong))
    assert site.newest_report("RIGHT", wrong).PatientName == "Right^Rita"

    site.send(rejection_note(wrong))
    assert "withdrawn" in " ".join(summary(site.newest_report("RIGHT", wrong)))


def test_two_people_under_one_id_are_parted_and_one_of_them_is_erased_for_good(site):
    ann, bob = photo(130, "2020-01-01", **ANN), photo(110, "2022-01-01", 2, **BOB_AS_7)
    site.send(ann, bob)
    assert site.newest_report("7", bob).PatientName == "Second^Bob"
    assert f"{bob.SOPInstanceUID}  number" in site.run("image", "list")
    settled = site.run("image", "settle", bob.SOPInstanceUID, "--patient", BOB["PatientID"], "--yes")
    assert settled == "Settled: patient 8 (Second, Bob); left eye; 2022-01-01.\n"
    site.run("image", "move", bob.SOPInstanceUID, "--eye", "r", "--yes")
    assert site.changes("8") == {"R": ["baseline"]} and list(verdicts(site.newest_report("8", bob))) == ["Right eye"]

    site.run("patient", "erase", "7", "--yes")
    everything = site.orthanc.http.get("/instances?expand").json()
    site.forward(*(each["ID"] for each in everything if each["MainDicomTags"]["SOPInstanceUID"] != ann.SOPInstanceUID))
    assert site.daemon.count(Patient, Patient.identifier == "7") == 0
    files = [path for path in site.daemon.data_dir.rglob("*") if path.is_file()]
    assert [path for path in files if b"First^Ann" in path.read_bytes()] == []


def test_a_damaged_baseline_keeps_its_result_until_a_resend_mends_it(site):
    first, daemon = photo(130, "2020-01-01", PatientID="HURT"), site.daemon
    baseline = site.send(photo(110, "2022-01-01", PatientID="HURT"), first)["ID"]
    [(image_id, sha256)] = daemon.rows(select(Image.id, Image.sha256).filter_by(sop_instance_uid=first.SOPInstanceUID))
    [file] = daemon.data_dir.rglob(f"{sha256}.dcm")
    file.write_bytes(file.read_bytes()[:-1] + b"\xff")
    assert "1 of 2 images could not be analysed" in daemon.cli("reprocess", "--patient", "HURT", "--force").stderr
    assert site.changes("HURT") == {"L": ["baseline", "narrowed"]} and str(file) in daemon.cli("status").stdout
    site.forward(baseline)
    assert str(file) not in site.run("status") and daemon.count(StoredResult, StoredResult.image_id == image_id) == 2
