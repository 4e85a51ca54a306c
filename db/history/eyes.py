"""Marks the eyes whose verdicts have to be worked out again."""

from collections.abc import Iterable, Sequence
from datetime import timedelta

from sqlalchemy import bindparam, exists, func, insert, or_, select, update
from sqlalchemy.orm import Session

from db import worklist
from db.clock import now
from db.models import (
    EyeHistory,
    Image,
    Report,
    StoredResult,
    Visit,
)
from db.queues import reports
from db.results import current_result
from db.terms import State

FILED_SIDE = func.coalesce(Image.stated_side, StoredResult.side)
"""A photo whose picture contradicts its header is listed, with that reason, under the header's side. One that was
moved leaves its former eye at once, and not only when it has been analysed again."""

QUIET = timedelta(seconds=5)
"""How long a verdict that would only be worked out again waits for the next result."""
FEW_VISITS = 4

_OUTDATED = select(EyeHistory).where(EyeHistory.outdated).limit(8)
_AWAITED = _OUTDATED.where(
    EyeHistory.patient_id.in_(
        select(Image.patient_id)
        .select_from(Report)
        .join(Image, Image.study_id == Report.study_id)
        .where(Report.state == State.PENDING, Report.deadline.is_not(None))
    )
)


_OF_PATIENT = EyeHistory.patient_id == bindparam("patient")
_MARK = update(EyeHistory).where(_OF_PATIENT, EyeHistory.side == bindparam("eye"))
_PROMPTED = exists().where(
    Visit.eye_id == EyeHistory.id, Visit.study_id == bindparam("study"), Visit.attention == "review"
)
_EYES = select(EyeHistory.side, EyeHistory.baseline_on, EyeHistory.visit_count, _PROMPTED | EyeHistory.outdated).where(
    _OF_PATIENT
)


def _mark(session: Session, patient_id: int, side: str, waits: bool = False) -> None:
    """Each mark sets a new `refresh_at`, by which a refresh under way knows that it is too late."""
    connection, marked = session.connection(), {"outdated": True, "refresh_at": now() + QUIET * waits}
    if not connection.execute(_MARK, {"patient": patient_id, "eye": side} | marked).rowcount:
        connection.execute(insert(EyeHistory), {"patient_id": patient_id, "side": side} | marked)


def result_changed(session: Session, image: Image, sides: Iterable[str | None], more_to_come: bool = False) -> None:
    """The other eye too, where it has a prompt in this study: both eyes' photos tell dust from lesions.

    An earlier baseline has every visit compared again. Where visits arrive newest first, that waits for the last.
    """
    if image.patient_id is None:
        return
    waits = {side: more_to_come for side in sides if side}
    known = session.connection().execute(_EYES, {"patient": image.patient_id, "study": image.study_id})
    for side, baseline_on, visit_count, is_concerned in known.all():
        if side in waits or is_concerned:
            is_earlier = bool(image.acquired_on and baseline_on and image.acquired_on < baseline_on)
            waits[side] = more_to_come or (is_earlier and visit_count >= FEW_VISITS)
    for side, wait in waits.items():
        _mark(session, image.patient_id, side, wait)


def mark_patient_outdated(session: Session, patient_id: int) -> None:
    for side in "LR":
        _mark(session, patient_id, side)


def image_changed(session: Session, image: Image, former_patient_id: int | None) -> None:
    """After a change of its patient, side, date or study, or of whether it is withdrawn."""
    session.flush()
    worklist.forget(session, image.id)
    result = current_result(session, image.id)
    worklist.check_filing(session, image, result)
    reports.reconsider_image(session, image)
    for patient_id in {former_patient_id, image.patient_id}:
        if patient_id is not None:
            mark_patient_outdated(session, patient_id)


def outdated(session: Session, patient_id: int | None = None, due_only: bool = True) -> Sequence[EyeHistory]:
    """A few of them; first those for which a live report is waiting."""
    due = [or_(EyeHistory.refresh_at.is_(None), EyeHistory.refresh_at <= now())] if due_only else []
    if patient_id is not None:
        return session.scalars(_OUTDATED.where(EyeHistory.patient_id == patient_id, *due)).all()
    return session.scalars(_AWAITED.where(*due)).all() or session.scalars(_OUTDATED.where(*due)).all()
