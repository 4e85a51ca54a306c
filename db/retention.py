"""Which stored files need not be kept."""

from collections.abc import Collection
from datetime import datetime

from sqlalchemy import delete, exists, false, or_, select, text, update
from sqlalchemy.orm import Session

from db import audit
from db.models import BrokenFile, Delivery, Image, Output, Report, Study
from db.models.work import DROPPABLE
from db.terms import Action

MOST_AT_ONCE = 50
KEY_OBJECT = "1.2.840.10008.5.1.4.1.1.88.59"
"""The SOP class of rejection notes. One that came again after expiring would withdraw what a person has restored."""


def commit(session: Session, sop_instance_uids: Collection[str]) -> None:
    """Before a sender is told that these are safe with us."""
    for table in (Image, Output):
        session.execute(update(table).where(table.sop_instance_uid.in_(sop_instance_uids)).values(committed=True))


def delivered_outputs(session: Session) -> dict[int, str]:
    """The ids and file names of some that can be made again, and that no destination waits for."""
    is_awaited = exists().where(Delivery.output_id == Output.id, Delivery.finished_at.is_(None))
    query = select(Output.id, Output.file_name).where(text(DROPPABLE), ~is_awaited).limit(MOST_AT_ONCE)
    return dict(session.execute(query).all())


def drop_outputs(session: Session, ids: Collection[int]) -> None:
    """Their rows stay: by them we know our own objects when a PACS sends them back."""
    session.execute(update(Output).where(Output.id.in_(ids)).values(dropped=True))
    session.execute(delete(BrokenFile).where(BrokenFile.output_id.in_(ids)))


def expired_images(session: Session, before: datetime) -> dict[int, str]:
    """The ids and hashes of some objects that are not analysed. Rejection notes and corrected images' files stay."""
    query = select(Image.id, Image.sha256).where(
        Image.skip_reason.is_not(None),
        Image.received_at < before,
        Image.committed == false(),
        Image.replaced_by_id.is_(None),
        Image.sop_class_uid != KEY_OBJECT,
    )
    return dict(session.execute(query.limit(MOST_AT_ONCE)).all())


def expire(session: Session, ids: Collection[int], actor: str) -> None:
    images = session.execute(select(Image.id, Image.patient_id, Image.study_id).where(Image.id.in_(ids))).all()
    for image in images:
        audit.record(session, actor, Action.ERASE, f"image {image.id}, past its retention period", image.patient_id)
    session.execute(delete(Image).where(Image.id.in_(ids)))
    is_used = or_(exists().where(Image.study_id == Study.id), exists().where(Report.study_id == Study.id))
    session.connection().execute(delete(Study).where(Study.id.in_({image.study_id for image in images}), ~is_used))
