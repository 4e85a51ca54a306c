"""Reading a patient's history, as plain rows: mapped objects would take three times as long."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import bindparam, exists, func, select
from sqlalchemy.orm import Session

from db.models import Base, Image, Run

_eyes, _visits, _lesions, _results, _studies = (
    Base.metadata.tables[name] for name in ("eyes", "visits", "visit_lesions", "results", "studies")
)
_OF_PATIENT = _eyes.c.patient_id == bindparam("patient")
_WITH_VISITS = _eyes.join(_visits, _visits.c.eye_id == _eyes.c.id)
_EYES = select(_eyes).where(_OF_PATIENT).order_by(_eyes.c.side.desc())
_VISITS = (
    select(_visits, _studies.c.uid.label("study_uid"), _results.c.image_id)
    .select_from(_WITH_VISITS.join(_studies).join(_results, _results.c.id == _visits.c.result_id))
    .where(_OF_PATIENT)
    .order_by(_visits.c.number)
)
_LESIONS = (
    select(*_lesions.c["visit_id", "region", "count", "area_px", "field_share", "area_mm2", "new_count", "gone_count"])
    .add_columns(_results.c.view)
    .select_from(_WITH_VISITS.join(_lesions).join(_results, _results.c.id == _lesions.c.result_id))
    .where(_OF_PATIENT)
)
_photos = Base.metadata.tables["visit_photos"]
_IMAGES = (
    select(_photos.c.visit_id, _results.c.image_id, *_photos.c["counted", "raised", "misfiled"])
    .add_columns(*_results.c["attention", "angle_deg", "reason"])
    .select_from(_WITH_VISITS.join(_photos).join(_results, _results.c.id == _photos.c.result_id))
    .where(_OF_PATIENT)
    .order_by(_results.c.image_id)
)

Rows = Sequence[Any]


def eyes_of(session: Session, patient_id: int) -> Rows:
    """The right eye first."""
    return session.connection().execute(_EYES, {"patient": patient_id}).all()


def visits_of(session: Session, patient_id: int, measures: Sequence[str]) -> Rows:
    """In order, each with these columns of the result that stands for it."""
    query = _VISITS.add_columns(*(_results.c[name] for name in measures))
    return session.connection().execute(query, {"patient": patient_id}).all()


def images_of(session: Session, patient_id: int) -> Rows:
    """The visit's id, the image's, and its part in the visit."""
    return session.connection().execute(_IMAGES, {"patient": patient_id}).all()


def lesions_of(session: Session, patient_id: int) -> Rows:
    """The visit's id, the region, and its extent."""
    return session.connection().execute(_LESIONS, {"patient": patient_id}).all()


def unanalysed(session: Session, patient_id: int) -> int:
    """The patient's images that have an analysis ahead of them."""
    is_open = exists().where(Run.image_id == Image.id, Run.finished_at.is_(None))
    return session.scalar(select(func.count()).where(Image.patient_id == patient_id, is_open)) or 0
