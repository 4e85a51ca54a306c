"""`fundusd import`"""

import json
import os
import subprocess
import sys
from datetime import datetime

import pytest
from pydicom import uid
from sqlalchemy import func, select

from daemon.ingest.folders import files_in
from db.models import Image, Patient, Run, StoredResult
from tests.support.daemon import ROOT, Daemon, fundusd
from tests.support.pacs import Pacs
from tests.support.photos import encode, photo_file
from tests.support.reports import change
from tests.support.standin import photo
from tests.support.waiting import wait_for


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else encode(content))
    return folder


def lines(text):
    return [" ".join(line.split()) for line in text.splitlines()]


def test_with_no_daemon_it_measures_the_archive_itself_and_accounts_for_every_file(tmp_path):
    first, second = (
        photo_file(taken=datetime.fromisoformat(day), syntax=uid.JPEGBaseline8Bit) for day in ("20200101", "20220101")
    )
    files = {
        "2022/Müller, H/IM0001": second,
        "old/a.DCM": first,
        "old/a - Copy.DCM": first,
        "old/._a.DCM": b"\0\5\x16\7",
        "old/cut.dcm": photo_file(PatientID="P2", syntax=uid.JPEGBaseline8Bit)[:50_000],
        "old/empty.dcm": b"",
        "old/ct.dcm": photo(sop_class=uid.CTImageStorage, Modality="CT"),
        "old/a.jpg": b"\xff\xd8\xff\xe0",
        "old/more.zip": b"PK\x03\x04",
        "$RECYCLE.BIN/b.dcm": photo(),
    }
    data = "--data-dir", tmp_path / "data"
    done = fundusd("import", write(tmp_path / "archive", files), *data, env=os.environ | {"FUNDUSD_MIN_FREE_MB": "16"})
    counts = [line.partition(":")[0] for line in lines(done.stdout)]
    assert counts == ["3 imported", "1 stored already", *["1 left out"] * 4, "1 could not be read", "Images"]
    assert done.stdout.endswith("Images: 1 failed, 2 measured.\n")
    assert "empty.dcm': The file is empty" in done.stderr and "cut.dcm': " in done.stderr and "100%" in done.stderr
    assert done.returncode == 1
    visits = json.loads(fundusd("trend", "P1", "--json", *data).stdout)["eyes"]["L"]["visits"]
    assert [(each["date"], each["change"]) for each in visits] == [("2020-01-01", "baseline"), ("2022-01-01", "stable")]


def test_beside_a_daemon_it_sends_nothing_until_asked_and_then_each_report_once(tmp_path, database_url):
    late, early = photo(120, "2024-01-01"), photo(130, "2020-01-01")
    archive = write(tmp_path / "archive", {"a": late, "b": early})
    settings = {"database_url": database_url, "study_quiet_seconds": 3600}  # which a command does not sit out
    with Pacs() as pacs, Daemon(tmp_path, destinations=[pacs.address], **settings) as daemon:
        assert lines(daemon.cli("import", archive).stdout) == ["2 imported", "Images: 2 measured."]
        daemon.wait_idle()
        assert not pacs.offered
        for _ in range(2):
            assert lines(daemon.cli("import", archive, "--send").stdout)[0] == "2 stored already"
        daemon.wait_idle()
        assert daemon.count(StoredResult) == 2
    verdicts = [[change(sr) for sr in pacs.objects(about=each)] for each in (early, late)]
    assert verdicts == [["Baseline"], ["Narrowed"]]


def test_a_killed_import_resumes(tmp_path, settings, database):
    archive = write(tmp_path / "archive", {f"{number}": photo(PatientID=f"P{number}") for number in range(150)})
    environment = Daemon(tmp_path, database_url=settings.database_url and settings.database_url.get_secret_value())
    arguments = "import", str(archive), "--no-wait", "--issuer", "OLD"

    def count(table, *conditions):
        with database.read() as session:
            return session.scalar(select(func.count()).select_from(table).where(*conditions))

    with subprocess.Popen([sys.executable, "-m", "daemon", *arguments], cwd=ROOT, env=environment.environment) as first:
        wait_for(lambda: count(Image))
        first.kill()
    stored = count(Image)
    done = environment.cli(*arguments)
    assert lines(done.stdout)[-2:] == [f"{stored} stored already", "Images: 150 waiting."]
    assert [count(Image), count(Run), count(Patient, Patient.issuer == "OLD")] == [150] * 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["absent"], "no file or folder"), (["."], "no retinal DICOM picture"), ([".", "--send"], "needs destinations")],
)
def test_a_wrong_request_is_a_clear_message(tmp_path, arguments, message):
    done = fundusd("import", tmp_path / arguments[0], *arguments[1:], "--data-dir", tmp_path / "data")
    assert done.returncode == 1 and message in done.stderr.splitlines()[-1]


def test_a_dicomdir_stands_for_its_folder_and_links_do_not_loop(tmp_path):
    disc = write(tmp_path / "disc", {"DICOMDIR": b"", "IMAGES/1": b"", "data/images/ours": b""})
    (disc / "IMAGES/up").symlink_to(disc)
    assert list(files_in([disc / "DICOMDIR"], disc / "data", print)) == [disc / "DICOMDIR", disc / "IMAGES/1"]
