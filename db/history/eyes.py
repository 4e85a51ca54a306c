"""Marks the eyes whose verdicts have to be worked out again."""

from collections.abc import Iterable, Sequence
from datetime import date, timedelta

from sqlalchemy import exists, func, insert, or_, select, update
from sqlalchemy.orm import Session

from db import worklist
from db.clock import now
from db.models import (
    IS_CURRENT,
    EyeHistory,
    Image,
    Report,
    StoredResult,
    Visit,
)
from db.queues import reports
from db.terms import State

FILED_SIDE = func.coalesce(Image.stated_side, StoredResult.side)
"""A photo whose picture contradicts its header is listed, with that reason, under the header's side. One that was
moved leaves its former eye at once, and not only when it has been analysed again."""

BASELINE_QUIET = timedelta(seconds=5)
"""An earlier baseline has every visit compared again. Where visits arrive newest first, that waits for the last."""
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


def mark_outdated(session: Session, patient_id: int, sides: Iterable[str | None], taken_on: date | None = None) -> None:
    """Each mark sets a new `refresh_at`, by which a refresh under way knows that it is too late."""
    connection, moment = session.connection(), now()
    for side in {side for side in sides if side}:
        this = EyeHistory.patient_id == patient_id, EyeHistory.side == side
        known = connection.execute(select(EyeHistory.baseline_on, EyeHistory.visit_count).where(*this)).first()
        if known is None:
            row = {"patient_id": patient_id, "side": side, "outdated": True, "refresh_at": moment}
            connection.execute(insert(EyeHistory), row)
            continue
        waits = taken_on and known.baseline_on and taken_on < known.baseline_on and known.visit_count >= FEW_VISITS
        due = moment + BASELINE_QUIET if waits else moment
        connection.execute(update(EyeHistory).where(*this).values(outdated=True, refresh_at=due))


def result_changed(session: Session, image: Image, sides: Iterable[str | None]) -> None:
    """The other eye too, where it has a prompt in this study: both eyes' photos tell dust from lesions."""
    if image.patient_id is None:
        return
    prompted = exists().where(
        Visit.eye_id == EyeHistory.id, Visit.study_id == image.study_id, Visit.attention == "review"
    )
    others = select(EyeHistory.side).where(EyeHistory.patient_id == image.patient_id, prompted | EyeHistory.outdated)
    mark_outdated(session, image.patient_id, {*sides, *session.scalars(others)}, image.acquired_on)


def mark_patient_outdated(session: Session, patient_id: int) -> None:
    mark_outdated(session, patient_id, "LR")


def image_changed(session: Session, image: Image, former_patient_id: int | None) -> None:
    """After a change of its patient, side, date or study, or of whether it is withdrawn."""
    session.flush()
    worklist.forget(session, image.id)
    result = session.scalar(select(StoredResult).where(StoredResult.image_id == image.id, IS_CURRENT))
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
