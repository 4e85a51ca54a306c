"""Reading a patient's history."""

from collections.abc import Sequence

from sqlalchemy import exists, func, select
from sqlalchemy.orm import Session, joinedload

from db.models import Eye, Image, Run, Visit


def eyes_of(session: Session, patient_id: int) -> Sequence[Eye]:
    """The right eye first, with everything that a trend shows."""
    visits = joinedload(Eye.visits).options(
        joinedload(Visit.study), joinedload(Visit.result), joinedload(Visit.lesions)
    )
    query = select(Eye).where(Eye.patient_id == patient_id, Eye.visit_count > 0).order_by(Eye.side.desc())
    return session.scalars(query.options(visits)).unique().all()


def unanalysed(session: Session, patient_id: int) -> int:
    """The patient's images that have an analysis ahead of them."""
    is_open = exists().where(Run.image_id == Image.id, Run.finished_at.is_(None))
    return session.scalar(select(func.count()).where(Image.patient_id == patient_id, is_open)) or 0
