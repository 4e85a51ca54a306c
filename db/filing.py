"""Works out an image's patient, study, date and side from what its file claims and what people decided."""

from collections.abc import Collection
from datetime import UTC, date, datetime, time
from typing import Any
from uuid import NAMESPACE_OID, uuid5

from sqlalchemy import bindparam, delete, insert, select
from sqlalchemy.orm import Session

from db import audit, decisions, identity
from db.history import eyes
from db.models import Decision, Image, Patient, Study, WorkItem
from db.patients import survivor
from db.queues import reports, runs
from db.terms import Act, Concern, Priority

FILED_AS = ("patient_id", "identity_doubt", "study_id", "acquired_at", "acquired_on", "stated_side", "withdrawn")
ABOUT_THE_EYE = (Act.CONFIRM, Act.DISMISS, Act.BASELINE)
"""Decisions that do not follow a photo to another eye: a finding dismissed as a stranger's is news to its owner."""

_CHANGES = (Concern.NARROWED, Concern.PROGRESSED)
_STUDY = select(Study.id).where(Study.uid == bindparam("uid"))
_ADD_STUDY = insert(Study).returning(Study.id)


def study_id(session: Session, uid: str, accession_number: str | None = None) -> int:
    connection, row = session.connection(), {"uid": uid, "accession_number": accession_number}
    return connection.scalar(_STUDY, row) or connection.execute(_ADD_STUDY, row).scalar_one()


def refile(session: Session, image: Image, is_news: bool = False) -> None:
    """After any change to either. Histories, the worklist and reports follow, and so do the doubts that it lifts."""
    before = {name: getattr(image, name) for name in FILED_AS}
    _derive(session, image, is_news)
    session.flush()
    session.expire(image, ["patient", "claimed_patient", "study"])
    if all(getattr(image, name) == value for name, value in before.items()):
        return
    if image.stated_side != before["stated_side"] and image.skip_reason is None:
        runs.restart(session, image.id, Priority.LIVE)
    if (image.patient_id, image.stated_side) != (before["patient_id"], before["stated_side"]):
        for decision in decisions.standing(session, image.id, *ABOUT_THE_EYE):
            decisions.undo(session, decision, audit.ITSELF)
    if not before["withdrawn"]:
        forget_changes_since(session, before["patient_id"], before["stated_side"], before["acquired_on"])
    eyes.image_changed(session, image, before["patient_id"])
    if before["study_id"] not in (None, image.study_id):
        reports.reconsider(session, before["study_id"])
    if before["patient_id"] not in (None, image.patient_id):
        review_doubts(session, before["patient_id"])


def forget_changes_since(session: Session, patient_id: int | None, side: str | None, day: date | None) -> None:
    """A photo of this eye and day has gone, which later ones were compared with. What holds is raised again."""
    if patient_id is None or day is None:
        return
    of_patient = WorkItem.image_id.in_(select(Image.id).where(Image.patient_id == patient_id))
    changes = delete(WorkItem).where(of_patient, WorkItem.concern.in_(_CHANGES), WorkItem.taken_on >= day)
    session.execute(changes.where(WorkItem.side == side) if side else changes)


def review_doubts(session: Session, patient_id: int) -> None:
    """Judges again the images that wait under this patient's IDs, the oldest first."""
    ids = select(Patient.id).where((Patient.id == patient_id) | (Patient.merged_into_id == patient_id))
    doubted = select(Image).where(Image.claimed_patient_id.in_(ids), Image.identity_doubt.is_not(None))
    for image in session.scalars(doubted.order_by(Image.skip_reason.is_not(None), Image.id)).all():
        refile(session, image)


def refile_claims(session: Session, record_id: int) -> None:
    """Every image that bears this ID."""
    bearing = select(Image).where(Image.claimed_patient_id == record_id, Image.replaced_by_id.is_(None))
    for image in session.scalars(bearing.order_by(Image.id)).all():
        refile(session, image)


def overrule_moves(session: Session, image: Image, facts: Collection[str], actor: str) -> None:
    """A sender's correction is newer than a person's, and wins where both speak of the same fact."""
    moves = decisions.standing(session, image.id, Act.MOVE)
    if not any(fact in move.value for move in moves for fact in facts):
        return
    for move in moves:
        decisions.undo(session, move, actor)
        if rest := {fact: value for fact, value in move.value.items() if fact not in facts}:
            session.add(Decision(image=image, kind=Act.MOVE, value=rest, actor=move.actor, note=move.note, at=move.at))
    session.flush()


def hand_over_settlements(session: Session, image: Image, actor: str) -> None:
    """Before an image goes, or its claim changes: what was settled on it holds for the photos like it."""
    for decision in decisions.standing(session, image.id, Act.IDENTITY):
        alike = select(Image).where(
            Image.claimed_patient_id == image.claimed_patient_id,
            Image.claimed_birth_date == image.claimed_birth_date,
            Image.patient_id == image.patient_id,
            Image.replaced_by_id.is_(None),
            Image.id != image.id,
        )
        if heir := session.scalar(alike.order_by(Image.claimed_name != image.claimed_name, Image.id).limit(1)):
            decision.image = heir
        else:
            decisions.undo(session, decision, actor)
    session.flush()


def _derive(session: Session, image: Image, is_news: bool) -> None:
    standing = decisions.standing(session, image.id, Act.MOVE, Act.WITHDRAW)
    moves = [each.value for each in standing if each.kind is Act.MOVE]
    moved: dict[str, Any] = {fact: value for move in moves for fact, value in move.items()}
    image.patient_id, image.identity_doubt = _whose(session, image, moved.get("patient"), is_news)
    image.withdrawn = len(standing) > len(moves)
    image.stated_side = moved.get("side", image.claimed_side)
    image.acquired_on, image.acquired_at = image.claimed_on, image.claimed_at
    if "date" in moved:
        image.acquired_on = day = date.fromisoformat(moved["date"])
        if image.claimed_at and image.claimed_on:
            image.acquired_at = image.claimed_at + (day - image.claimed_on)
        else:
            image.acquired_at = datetime.combine(day, time(12), UTC)
    image.study_id = image.claimed_study_id
    if image.study_id is None and moves and image.patient_id and image.acquired_on:
        # A visit is a study. Those photos of a day that came without one share it.
        name = f"fundusd/{session.get_one(Patient, image.patient_id).first_seen_at}/{image.patient_id}"
        image.study_id = study_id(session, f"2.25.{uuid5(NAMESPACE_OID, f'{name}/{image.acquired_on}').int}")


def _whose(session: Session, image: Image, moved_to: int | None, is_news: bool) -> tuple[int | None, str | None]:
    if moved_to and (patient := session.get(Patient, moved_to)):
        return survivor(session, patient).id, None
    if image.claimed_patient_id and (record := session.get(Patient, image.claimed_patient_id)):
        return identity.judge(session, record, identity.of_claim(image), image.id, is_news)
    return None, None
