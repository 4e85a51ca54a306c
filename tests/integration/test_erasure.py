"""After an erasure the name is nowhere, and nothing brings the patient back by itself."""

import re
import shutil
import sqlite3
from contextlib import closing
from unittest.mock import Mock

import pytest
from pydantic import SecretStr
from pydicom import dcmread, uid
from sqlalchemy import delete, insert, select
from sqlalchemy.exc import OperationalError

from daemon.dicom.parsing import dataset_of, encode
from daemon.exceptions import Problem
from daemon.ingest.intake import Arrival
from daemon.review import erase, filing
from daemon.runtime.database import open_database
from daemon.runtime.folder import TOKEN_FILE, require_own_folder
from db import erasures, receipts, wal
from db.models import Image, Patient
from db.terms import Origin
from tests.support.filing import BOB, Archive, changed
from tests.support.standin import photo

VERA = {"PatientID": "GONE-4711", "PatientName": "Vanishing^Vera", "PatientBirthDate": "19500101"}
SECRETS = "GONE-4711", "Vanishing"
on_sqlite = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


@pytest.fixture
def archive(settings, database):
    archive = Archive(settings, database)
    archive.push(photo(130, "2020-01-01", **VERA), photo(130, "2020-01-01", **BOB))
    return archive


def store_raw(archive, data):
    """As the listener does, which keeps what it cannot read."""
    spool = archive.store.spool()
    spool.write(data[data.index(b"\x08\x00\x05\x00") :])
    archive.intake.take_spool(spool, Arrival(Origin.PUSHED, sop_instance_uid=uid.generate_uid()))
    spool.discard()


def test_files_without_a_row_an_id_or_a_whole_header_go_too(archive, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(OperationalError):
        patch.setattr(receipts, "receive", Mock(side_effect=OperationalError("", {}, OSError())))
        archive.push(photo(**VERA))
    (archive.settings.data_dir / "incoming/import-cut-short").write_bytes(encode(photo(**VERA))[:900])
    twice = photo(131, **VERA)
    archive.push(changed(twice, PatientID=""), twice, photo(132, **VERA | {"PatientID": None}))
    archive.push(photo(133, PatientID=None, PatientName=None, StudyInstanceUID=twice.StudyInstanceUID))
    whole = encode(photo(**VERA))
    after_name = whole.index(b"\x10\x00\x20\x00LO")
    store_raw(archive, whole[:after_name] + b"\x10\x00\x20\x00ZZ" + bytes(range(250)))
    store_raw(archive, whole[:after_name] + b"\x10\x00\x11\x00SQ\0\0\xff\xff\xff\xff" + bytes(range(99)))
    store_raw(archive, whole.replace(b"\x08\x00\x60\x00CS", b"\x08\x00\x60\x00SQ"))
    archive.push(nameless := photo(134, PatientID=None, PatientName="Other^Olga"))
    archive.work()

    assert archive.erase("GONE-4711").images == 7
    assert archive.holds(*SECRETS, twice.StudyInstanceUID) == []
    assert len(list(archive.store.files())) == 2 and archive.image(nameless)
    assert archive.histories() == {"8L": ["2020 baseline"]}


@on_sqlite
def test_a_namesake_and_another_issuers_patient_keep_their_files(archive):
    archive.push(photo(**VERA, IssuerOfPatientID="SOUTH"))
    archive.push(photo(**VERA | {"PatientID": None, "PatientBirthDate": "19990909"}))
    assert archive.erase("GONE-4711").images == 1 and len(list(archive.store.files())) == 3


def test_a_photo_that_once_bore_the_name_stays_with_its_owner_without_it(archive):
    moved, corrected = photo(131, "2021-01-01", **VERA, ImageComments="Mrs Vanishing"), photo(132, "2022-01-01", **VERA)
    former = [dataset_of(ModifiedAttributesSequence=[dataset_of(**VERA)])]
    archive.push(moved, corrected, changed(corrected, **BOB, OriginalAttributesSequence=former))
    archive.decide(filing.move, moved, "8", note="Not Mrs Vanishing's")
    erased = archive.erase("GONE-4711")
    assert (erased.images, erased.relabelled, archive.holds(*SECRETS)) == (1, 2, [])
    file = dcmread(archive.store.image_path(archive.image(moved).sha256))
    assert (file.PatientID, file.PatientName, file.PixelData) == ("8", "Second^Bob", moved.PixelData)
    archive.push(moved, corrected, origin=Origin.IMPORTED)
    archive.reprocess()
    assert archive.histories() == {"8L": ["2020 baseline", "2021 stable", "2022 stable"]}
    assert archive.holds(*SECRETS) == []


@on_sqlite
def test_the_name_goes_from_a_record_that_a_mistyped_id_gave_it_to(archive):
    twin = BOB | {"PatientName": "Vanishing^Bob"}
    archive.push(photo(**twin | {"PatientID": "GONE-TWIN"}))
    for details, wrong_id in ((VERA, "TYPO"), (twin | {"PatientID": "GONE-TWIN"}, "8")):
        dataset = photo(**details)
        archive.push(changed(dataset, PatientID=wrong_id), dataset)
        archive.erase(details["PatientID"])
    assert archive.holds(*SECRETS) == [] and archive.rows(select(Patient.name)) == [("Second^Bob",)]
    assert archive.push(photo(PatientID="TYPO"), origin=Origin.FETCHED).is_new  # whoever really has that ID


@on_sqlite
def test_only_a_picture_that_someone_sends_brings_a_patient_back(archive):
    archive.erase("GONE-4711")
    prior = photo(130, "2019-01-01", **VERA)
    ours = photo(sop_class=uid.ComprehensiveSRStorage, Manufacturer="fundusd", **VERA)
    assert archive.push(prior, origin=Origin.FETCHED).image_id is None
    assert archive.push(ours).image_id is archive.push(changed(ours, Manufacturer="PACS")).image_id is None
    assert archive.holds(*SECRETS) == []
    with archive.database.read() as session:
        assert erasures.erased(session, [prior.SOPInstanceUID, "1.2"]) == {prior.SOPInstanceUID}
    archive.push(photo(130, "2025-01-01", **VERA))
    assert archive.histories()["GONE-4711L"] == ["2025 baseline"]


@on_sqlite
def test_an_erased_image_leaves_the_history_with_its_earlier_files_and_is_not_fetched_again(archive):
    dataset = photo(140, "2010-01-01", **VERA)
    archive.push(dataset, right := changed(dataset, **BOB))
    assert archive.histories()["8L"] == ["2010 baseline", "2020 narrowed"]
    archive.erase_image(dataset)
    archive.push(right, origin=Origin.FETCHED)
    assert archive.histories()["8L"] == ["2020 baseline"] and archive.holds(dataset.SOPInstanceUID) == []
    assert not archive.rows("SELECT * FROM work_items WHERE concern = 'narrowed'")


@on_sqlite
def test_an_open_reader_neither_blocks_nor_passes_unmentioned(archive, monkeypatch):
    monkeypatch.setattr(erase, "READER_PATIENCE_SECONDS", 0.3)
    with closing(sqlite3.connect(archive.database.engine.url.database)) as reader:
        reader.execute("BEGIN").execute("SELECT * FROM patients").fetchall()
        assert not archive.erase("GONE-4711").is_complete
        assert archive.push(photo(**BOB)).is_new
        wal.finish(archive.database)
        assert wal.is_unfinished(archive.database)
    open_database(archive.settings).close()
    assert not wal.is_unfinished(archive.database) and archive.holds(*SECRETS) == []


def test_a_database_works_with_its_own_folder_only(archive, settings, database, tmp_path):
    def at(name, **changes):
        url = settings.database_url or SecretStr(str(database.engine.url))
        return settings.model_copy(update={"data_dir": tmp_path / name, "database_url": url} | changes)

    with pytest.raises(Problem, match=f"daemon's data folder, {settings.data_dir}"):
        open_database(at("elsewhere"), create=True)
    assert not (tmp_path / "elsewhere").exists()

    shutil.copytree(settings.data_dir, tmp_path / "moved", ignore=shutil.ignore_patterns("*.sqlite*"))
    require_own_folder(at("moved"), database)
    with pytest.raises(Problem, match="images of another database"):
        open_database(at("moved", database_url=None), create=True)
    (tmp_path / "moved" / TOKEN_FILE).write_text("another database's")
    with pytest.raises(Problem, match="daemon's data folder"):
        require_own_folder(at("moved"), database)
    (tmp_path / "moved" / TOKEN_FILE).unlink()  # as where only the images were restored
    open_database(at("moved"), create=True).close()
    assert (tmp_path / "moved" / TOKEN_FILE).read_text() == (settings.data_dir / TOKEN_FILE).read_text()
    assert len(archive.rows(select(Image.id))) == 2


@on_sqlite
def test_no_copy_of_a_name_stays_in_the_unused_part_of_a_page(archive):
    names = [f"q{number * 2654435761 % 2**32:08x}" for number in range(3000)]
    with archive.database.write() as session:
        rows = [dict.fromkeys(("identifier", "name", "search_name"), name) | {"issuer": ""} for name in names]
        session.execute(insert(Patient), rows)
        session.execute(delete(Patient).where(Patient.id % 2 == 1, Patient.id > 2))

    def left():
        wal.forget_deleted(archive.database, 1)
        file = (archive.settings.data_dir / "fundusd.sqlite").read_text("latin-1")
        return set(re.findall("q[0-9a-f]{8}", file)) & set(names[::2])

    assert left()
    archive.erase("GONE-4711")
    assert not left() and archive.rows("PRAGMA foreign_key_check") == []
    assert archive.histories() == {"8L": ["2020 baseline"]}
