"""What the release stored is filed by today's rules."""

import sqlite3
from contextlib import closing
from io import BytesIO

from pydicom import dcmread
from sqlalchemy import select

from daemon.dicom.parsing import encode
from daemon.runtime.database import open_database
from daemon.runtime.store import Store, digest
from daemon.settings import load_settings
from db.models import Image, Patient
from tests.support.filing import Archive, rejection_note
from tests.support.releases import restore

HOLDERS = select(Patient.identifier).join(Image, Image.patient_id == Patient.id).where(~Image.withdrawn)


def upgraded(tmp_path, database_url):
    settings = load_settings(data_dir=tmp_path / "data", database_url=database_url, min_free_mb=16)
    return Archive(settings, open_database(settings, create=True))


def test_a_corrected_copy_replaces_the_wrong_one_and_a_merge_can_be_undone(tmp_path, database_url):
    restore(tmp_path, database_url)
    archive = upgraded(tmp_path, database_url)
    assert archive.rows("SELECT patient_id FROM image_measures WHERE patient_id IN ('WRONG', 'RIGHT')") == [("RIGHT",)]
    assert archive.rows(select(Image.id).where(Image.uid_conflict)) == []
    archive.unmerge("TEMP")
    assert archive.rows(HOLDERS).count(("TEMP",)) == 1
    archive.erase("WRONG")
    assert archive.holds("Wrong^Person") == [] and ("RIGHT",) in archive.rows(HOLDERS)
    archive.database.close()


def test_stored_rejection_notes_future_dates_and_audited_lists_count(tmp_path):
    restore(tmp_path, None)
    store = Store(load_settings(data_dir=tmp_path / "data"))
    with closing(sqlite3.connect(tmp_path / "data/fundusd.sqlite")) as release, release:
        [(sha256,)] = release.execute("SELECT sha256 FROM images WHERE id = 2")
        note = rejection_note(dcmread(store.image_path(sha256)))
        store.image_path(name := digest(BytesIO(encode(note)))).write_bytes(encode(note))
        release.execute(
            """INSERT INTO images (sha256, size_bytes, series_uid, sop_class_uid, sop_instance_uid, uid_conflict,
               skip_reason, origin, wants_report, received_at)
               VALUES (?, 1, '', ?, '1.2', 0, 'Not a retinal picture', 'pushed', 0, '2025-01-01 00:00:00')""",
            (name, note.SOPClassUID),
        )
        release.execute("UPDATE images SET acquired_on = '2092-01-01', acquired_at = '2092-01-01 09:00' WHERE id = 3")
        release.execute("INSERT INTO audit VALUES (999, '2025-01-01', 'ann', 'query', NULL, 'search: patients 1 2')")
    archive = upgraded(tmp_path, None)
    assert archive.rows("SELECT withdrawn, acquired_on IS NULL FROM images WHERE id IN (2, 3)") == [(1, 0), (0, 1)]
    seen = archive.rows("SELECT recorded_as FROM patient_audit WHERE patient_id = 'P1' AND actor = 'ann'")
    assert sorted(seen) == [("P1",), ("TEMP",)]
    archive.database.close()
