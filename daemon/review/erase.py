"""Erases a patient or an image: rows and files, wherever they are."""

from collections.abc import Collection
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path

from sqlalchemy import select
from sqlalchemy.orm import Session

from daemon.dicom.part10 import read_meta
from daemon.exceptions import BadFile, Problem
from daemon.review import relabel, strays
from daemon.review.strays import Marks
from daemon.runtime.store import DamagedFile, Store, read_checked
from db import audit, erasing, erasures, identity, repacking, wal
from db.database import Database
from db.models import Image, Patient, Study
from db.persons import real_birth_date
from db.terms import Action

READER_PATIENCE_SECONDS = 3


@dataclass(frozen=True)
class Erased:
    images: int
    is_complete: bool  # otherwise an open reader keeps old pages in SQLite's log, for now
    relabelled: int = 0  # other patients' images whose files bore the name


def erase_patient(database: Database, store: Store, patient_id: int, actor: str) -> Erased:
    """Their files go before the commit: after a crash the rows still name what is left."""
    with database.read() as session:  # the search takes too long for a transaction that receipt waits for
        marks = _marks(session, _found(session, Patient, patient_id))
        unfiled = strays.unfiled(session, store, marks)
        orphans = list(strays.without_rows(session, store, marks))
    with database.write() as session:
        patient = _found(session, Patient, patient_id)
        extent = erasing.extent(session, patient, unfiled)
        former = [old for image in extent.outliving if (old := _relabel(session, store, image, marks, extent))]
        count = sum(image.replaced_by_id is None for image in extent.images)
        audit.record(session, actor, Action.ERASE, f"{count} images", patient_id)
        gone = erasing.erase(session, extent, actor)
        _delete_files(store, gone, [path for path in orphans if not erasing.has_row(session, path.stem)])
    store.remove(map(store.image_path, former))  # only now, or a crash would lose another patient's image
    return _overwrite(database, count, len(former))


def erase_image(database: Database, store: Store, image_id: int, actor: str) -> Erased:
    """With its results, its earlier files, and the reports that show it. Its patient's record stays."""
    with database.write() as session:
        image = _found(session, Image, image_id)
        audit.record(session, actor, Action.ERASE, f"image {image_id}", image.patient_id or image.claimed_patient_id)
        _delete_files(store, erasing.erase(session, erasing.extent_of_image(session, image), actor))
    return _overwrite(database, 1)


def _overwrite(database: Database, images: int, relabelled: int = 0) -> Erased:
    repacking.repack(database)
    return Erased(images, wal.forget_deleted(database, READER_PATIENCE_SECONDS), relabelled)


def _found[Row: (Patient, Image)](session: Session, table: type[Row], row_id: int) -> Row:
    if (row := session.get(table, row_id)) is None:
        raise Problem("It has been erased already")
    return row


def _marks(session: Session, patient: Patient) -> Marks:
    extent = erasing.extent(session, patient, [])
    own = [image for image in extent.images if image.patient_id == patient.id and not image.replaced_by_id]
    details = [identity.of_record(record) for record in extent.records]
    # The header of an image that was moved here names someone else.
    details += [identity.of_claim(image) for image in own if image.claimed_patient_id in extent.record_ids]
    studies = {image.study_id for image in own}
    shared = select(Image.study_id).where(Image.study_id.in_(studies), Image.patient_id != patient.id)
    alone = session.scalars(select(Study.uid).where(Study.id.in_(studies), Study.id.not_in(shared)))
    return Marks(
        {(record.identifier, record.issuer) for record in extent.records},
        {name for each in details for name in each.names},
        {day for each in details if (day := real_birth_date(each.birth_date))},
        {*alone, *(image.sop_instance_uid for image in own if not image.uid_conflict)} - {""},
    )


def _relabel(session: Session, store: Store, image: Image, marks: Marks, extent: erasing.ErasedRows) -> str | None:
    """Returns the hash of the file that it replaces, if it needs to."""
    bears_id = image.claimed_patient_id in extent.record_ids
    try:
        data = read_checked(store.image_path(image.sha256))
        if not bears_id and not relabel.mentions(data, marks):
            return None
        data = relabel.without(data, marks, image.patient if bears_id else None)
    except (DamagedFile, BadFile) as error:
        if not bears_id:
            return None
        raise Problem(
            f"Image {image.sop_instance_uid} is another patient's, and this name cannot be taken out of its file. "
            f"Have it sent again, or erase it first. {error}"
        ) from None
    meta = read_meta(BytesIO(data))
    spool = store.spool(meta, by_daemon=False)
    try:
        spool.write(data[len(meta) :])
        spool.keep_as(store.image_path(spool.sha256))
    finally:
        spool.discard()
    former = image.sha256
    erasures.record(session, [erasures.of_file(former)])
    image.sha256, image.size_bytes = spool.sha256, spool.size
    return former


def _delete_files(store: Store, gone: erasing.Gone, more: Collection[Path] = ()) -> None:
    store.remove([*map(store.image_path, gone.hashes), *map(store.output_path, gone.outputs), *more])
