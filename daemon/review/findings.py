"""A reviewer's word on what the machine found. The eye's verdict follows at its next refresh."""

from collections.abc import Sequence
from datetime import date, datetime
from typing import Any

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from daemon.exceptions import Conflict, Problem
from daemon.measures import GRADE_NAMES
from daemon.verdicts.findings import said_of
from db import decisions, worklist
from db.history import eyes
from db.models import Decision, Image, StoredResult, Visit, VisitPhoto, WorkItem
from db.results import current_result
from db.terms import Act, Concern

_OF_ITEM = ("side", "of_eye", "concern", "level", "rank", "age", "reason", "lapsed")


def clear(session: Session, item_id: int, confirmed: bool, actor: str, note: str | None = None) -> Decision:
    """Confirms or dismisses a worklist item. The decision holds the item, so that undoing it brings that back."""
    item = session.get(WorkItem, item_id)
    if item is None:
        raise Conflict("Someone else has dealt with this item, or its finding has changed.")
    value = {name: getattr(item, name) for name in _OF_ITEM}
    value |= {"raised_at": item.raised_at.isoformat(), "taken_on": item.taken_on and item.taken_on.isoformat()}
    session.delete(item)
    return _decide(session, item.image, Act.CONFIRM if confirmed else Act.DISMISS, value, actor, note)


def set_grade(
    session: Session, image: Image, grade: int, maculopathy: bool | None, actor: str, note: str | None = None
) -> Decision:
    """Of the eye at this photo's visit, in place of the machine's from all the views that are there now."""
    if grade not in range(len(GRADE_NAMES)):
        raise Problem("A grade is 0, 1, 2, 3 or 4.")
    visit = _visit_of(session, image)
    photos = select(StoredResult).join(VisitPhoto, VisitPhoto.result_id == StoredResult.id)
    results = session.scalars(photos.where(VisitPhoto.visit_id == visit.id, VisitPhoto.misfiled.is_(None))).all()
    machine = {f"machine_{name}": _worst(results, name) for name in ("grade", "maculopathy")}
    maculopathy = machine["machine_maculopathy"] if maculopathy is None else maculopathy
    return _decide(session, image, Act.GRADE, {"grade": grade, "maculopathy": maculopathy} | machine, actor, note)


def start_baseline(session: Session, image: Image, actor: str, note: str | None = None) -> Decision:
    """From this photo's visit on, as after surgery. Earlier visits keep their own."""
    visit = _visit_of(session, image)
    if visit.acquired_on is None or not visit.photos:
        raise Problem("A baseline needs a date, and a photo whose arcade was measured.")
    return _decide(session, image, Act.BASELINE, {}, actor, note)


def undo(session: Session, decision: Decision, actor: str) -> None:
    """For the decisions of this module."""
    decisions.undo(session, decision, actor)
    image, value = decision.image, decision.value
    if decision.kind is Act.GRADE:  # the item that it raised goes with it; the verdict raises its own again
        of_visit = select(Image.id).where(Image.patient_id == image.patient_id, Image.study_id == image.study_id)
        raised = (
            WorkItem.of_eye,
            WorkItem.image_id.in_(of_visit),
            WorkItem.reason.startswith(said_of(decision), autoescape=True),
        )
        session.execute(delete(WorkItem).where(*raised))
    if decision.kind in (Act.CONFIRM, Act.DISMISS):
        if value["of_eye"] and not image.withdrawn and _part_in_visit(session, image):
            item = WorkItem(image_id=image.id, **{name: value[name] for name in _OF_ITEM})
            item.concern, item.raised_at = Concern(value["concern"]), datetime.fromisoformat(value["raised_at"])
            item.taken_on = value["taken_on"] and date.fromisoformat(value["taken_on"])
            session.add(item)
        worklist.check_filing(session, image, current_result(session, image.id))
    _reconsider(session, image)


def _decide(session: Session, image: Image, kind: Act, value: dict[str, Any], actor: str, note: str | None) -> Decision:
    decision = decisions.record(session, image, kind, value, actor, note)
    _reconsider(session, image)
    return decision


def _reconsider(session: Session, image: Image) -> None:
    if image.patient_id is not None:
        eyes.mark_patient_outdated(session, image.patient_id)


def _worst(results: Sequence[StoredResult], name: str) -> Any:
    return max((value for each in results if (value := getattr(each, name)) is not None), default=None)


def _part_in_visit(session: Session, image: Image) -> Visit | None:
    query = select(Visit).join(VisitPhoto).join(StoredResult, StoredResult.id == VisitPhoto.result_id)
    return session.scalar(query.where(StoredResult.image_id == image.id, VisitPhoto.misfiled.is_(None)))


def _visit_of(session: Session, image: Image) -> Visit:
    if visit := _part_in_visit(session, image):
        return visit
    raise Problem("This photo counts for no eye: file it first.")
