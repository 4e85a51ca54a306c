"""Marks the eyes whose verdicts have to be worked out again."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any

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
    VisitPhoto,
)
from db.queues import reports
from db.results import current_result
from db.terms import Origin, State

FILED_SIDE = func.coalesce(Image.stated_side, StoredResult.side)
"""A photo whose picture contradicts its header is listed, with that reason, under the header's side. One that was
moved leaves its former eye at once, and not only when it has been analysed again."""

QUIET = timedelta(seconds=5)
"""How long a verdict that would only be worked out again waits for the next result."""
FEW_VISITS = 4
SLOWEST_PACE = timedelta(minutes=1)
"""Visits that arrive further apart are not one sending."""

_OUTDATED = (
    select(EyeHistory.id)
    .where(EyeHistory.outdated, EyeHistory.id.not_in(bindparam("but", expanding=True)))
    .limit(bindparam("most"))
)
_IS_DUE = or_(EyeHistory.refresh_at.is_(None), EyeHistory.refresh_at <= bindparam("now"))
_DUE = _OUTDATED.where(_IS_DUE)
_ROLE = VisitPhoto.result_id == StoredResult.id
_JUDGING = (
    select(
        ~exists().where(_ROLE)
        & exists().where(EyeHistory.patient_id == Image.patient_id, EyeHistory.outdated, _IS_DUE),
        exists().where(_ROLE, VisitPhoto.misfiled.is_not(None)),
    )
    .select_from(StoredResult)
    .join(StoredResult.image)
    .where(StoredResult.id == bindparam("result"))
)
_AWAITED = _DUE.where(
    EyeHistory.patient_id.in_(
        select(Image.patient_id)
        .select_from(Report)
        .join(Image, Image.study_id == Report.study_id)
        .where(Report.state == State.PENDING, Report.deadline.is_not(None))
    )
)
_MARK, _ADD = update(EyeHistory).where(EyeHistory.id == bindparam("eye")), insert(EyeHistory)
_EYES = (
    select(EyeHistory.id, EyeHistory.patient_id, EyeHistory.side, EyeHistory.outdated)
    .add_columns(
        EyeHistory.baseline_on, EyeHistory.last_visit_on, EyeHistory.visit_count, Visit.study_id.label("prompted_in")
    )
    .outerjoin(Visit, (Visit.eye_id == EyeHistory.id) & (Visit.attention == "review"))
    .where(EyeHistory.patient_id.in_(bindparam("patients", expanding=True)))
)

_Key = tuple[int, str]  # an eye's patient and side


@dataclass(frozen=True)
class ResultChange:
    image: Image
    sides: Collection[str | None]  # under which it is filed, and was
    more_to_come: bool = False  # of this patient's results


def _read(session: Session, patient_ids: Iterable[int]) -> Sequence[Any]:
    """An eye has a row for each study in which it has a prompt, and at least one."""
    return session.connection().execute(_EYES, {"patients": list(patient_ids)}).all()


def _mark(session: Session, known: Sequence[Any], waits: Mapping[_Key, timedelta]) -> None:
    """Each mark sets a new `refresh_at`, by which a refresh under way knows that it is too late."""
    ids = {(eye.patient_id, eye.side): eye.id for eye in known}
    marks = {key: {"outdated": True, "refresh_at": now() + wait} for key, wait in waits.items()}
    if old := [mark | {"eye": ids[key]} for key, mark in marks.items() if key in ids]:
        session.connection().execute(_MARK, old)
    if new := [mark | {"patient_id": key[0], "side": key[1]} for key, mark in marks.items() if key not in ids]:
        session.connection().execute(_ADD, new)


def result_changed(session: Session, image: Image, sides: Collection[str | None]) -> None:
    results_changed(session, [ResultChange(image, sides)])


def results_changed(session: Session, changes: Sequence[ResultChange]) -> None:
    """The other eye too, where it has a prompt in this study: both eyes' photos tell dust from lesions.

    An earlier baseline has every visit compared again. Where visits arrive newest first, that waits for the last.
    """
    known = _read(session, {each.image.patient_id for each in changes if each.image.patient_id})
    of_patient = defaultdict(list)
    for eye in known:
        of_patient[eye.patient_id].append(eye)
    waits: dict[_Key, timedelta] = {}
    for change in changes:
        image = change.image
        if (patient := image.patient_id) is None:
            continue
        sides = {side for side in "LR" if side in change.sides or (patient, side) in waits}
        sides |= {eye.side for eye in of_patient[patient] if eye.outdated or eye.prompted_in == (image.study_id or 0)}
        waits |= {(patient, side): QUIET * change.more_to_come for side in sides}
        for eye in of_patient[patient]:
            is_earlier = image.acquired_on and eye.baseline_on and image.acquired_on < eye.baseline_on
            if eye.side in sides and is_earlier and eye.visit_count >= FEW_VISITS:
                waits[patient, eye.side] = _wait_for_earlier(session, image, eye.last_visit_on)
    _mark(session, known, waits)


def _wait_for_earlier(session: Session, image: Image, last_visit_on: date | None) -> timedelta:
    """Twice as long as the sender took over this visit, unless that would keep the latest visit's report waiting."""
    of_patient = Image.patient_id == image.patient_id
    before = select(func.max(Image.received_at)).where(
        of_patient, Image.study_id != image.study_id, Image.received_at < image.received_at
    )
    unwritten = exists().where(Report.study_id == Image.study_id, Report.finished_at.is_(None))
    is_awaited = exists().where(of_patient, Image.acquired_on >= (last_visit_on or date.min), unwritten)
    previous = (
        session.scalar(before) if image.origin is Origin.PUSHED and not session.scalar(select(is_awaited)) else None
    )
    pace = image.received_at - (previous or image.received_at)
    return max(QUIET, 2 * pace) if pace <= SLOWEST_PACE else QUIET


def mark_patient_outdated(session: Session, patient_id: int) -> None:
    _mark(session, _read(session, [patient_id]), {(patient_id, side): timedelta(0) for side in "LR"})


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


def due(session: Session, most: int, but: Collection[int] = ()) -> tuple[Sequence[int], bool]:
    """Outdated eyes whose wait is over. Those for which a live report waits come first and alone, with True."""
    connection, values = session.connection(), {"most": most, "but": list(but), "now": now()}
    if not (found := connection.scalars(_DUE, values).all()):
        return [], False
    awaited = connection.scalars(_AWAITED, values).all()
    return awaited or found, bool(awaited)


def outdated(session: Session, most: int, patient_id: int | None = None) -> Sequence[int]:
    """Due or not."""
    query = _OUTDATED if patient_id is None else _OUTDATED.where(EyeHistory.patient_id == patient_id)
    return session.scalars(query, {"most": most, "but": []}).all()


def is_misfiled(session: Session, result_id: int) -> bool | None:
    """None while the first verdict on this result is being worked out."""
    is_awaited, misfiled = session.execute(_JUDGING, {"result": result_id, "now": now()}).first() or (False, False)
    return None if is_awaited else bool(misfiled)


def postpone(session: Session, eye_id: int, wait: timedelta) -> None:
    session.connection().execute(_MARK, {"eye": eye_id, "refresh_at": now() + wait})
