"""Erases a patient: rows and files."""

from daemon.exceptions import Problem
from daemon.runtime.store import Store
from db import corrections
from db.database import Database
from db.models import Patient


def erase_patient(database: Database, store: Store, patient_id: int, actor: str) -> int:
    """The files go before the commit: after a crash the rows still name what is left. Returns how many images."""
    with database.write() as session:
        hashes = corrections.erase(session, session.get_one(Patient, patient_id), actor)
        for sha256 in hashes:
            if not (folder := store.image_path(sha256).parent).is_dir():
                raise Problem(f"The images are not in {folder.parents[1]}: run this with the daemon's data folder")
        store.erase(hashes)
    database.forget_deleted()
    return len(hashes)
