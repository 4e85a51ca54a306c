"""Choosing images to analyse again."""

from array import array
from dataclasses import dataclass
from datetime import date

from sqlalchemy import Select, distinct, exists, func, or_, select
from sqlalchemy.orm import Session

from db.database import Database
from db.models import CURRENT_RESULT, Image, Run, StoredResult
from db.queues import runs
from db.terms import Priority

CHUNK = 500
_STREAM = {"yield_per": 10_000}


@dataclass(frozen=True)
class Selection:
    """Images with a result. Each field that is set narrows the choice."""

    other_than: str | None = None  # a fingerprint
    patient_id: int | None = None
    since: date | None = None
    until: date | None = None
    status: str | None = None

    def images(self) -> Select[int]:
        query = select(Image.id).join(StoredResult, CURRENT_RESULT)
        if self.other_than:  # two ranges, because != cannot use the index
            query = query.where(
                or_(StoredResult.fingerprint < self.other_than, StoredResult.fingerprint > self.other_than)
            )
        if self.patient_id is not None:
            query = query.where(Image.patient_id == self.patient_id)
        if self.since:
            query = query.where(Image.acquired_on >= self.since)
        if self.until:
            query = query.where(Image.acquired_on <= self.until)
        return query.where(StoredResult.status == self.status) if self.status else query


def count(session: Session, selection: Selection) -> tuple[int, int]:
    """Images and patients."""
    query = selection.images().with_only_columns(func.count(Image.id), func.count(distinct(Image.patient_id)))
    images, patients = session.execute(query).one()
    return images, patients


def queue(database: Database, selection: Selection, priority: Priority) -> int:
    """Queues patient by patient, in short transactions. Returns how many images were not yet queued so high."""
    queued = exists().where(Run.image_id == Image.id, Run.finished_at.is_(None), Run.priority <= priority)
    with database.read() as session:
        ids = array("q", session.scalars(_by_patient(selection.images().where(~queued)), execution_options=_STREAM))
    for start in range(0, len(ids), CHUNK):
        with database.write() as session:
            chunk = selection.images().where(Image.id.in_(ids[start : start + CHUNK].tolist()))
            runs.queue(session, _by_patient(chunk), priority)
    return len(ids)


def _by_patient(images: Select[int]) -> Select[int]:
    return images.order_by(Image.patient_id.desc(), Image.id)
