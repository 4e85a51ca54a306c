"""Merging patients, and parting them again. Each is one transaction, with its audit record."""

from dataclasses import dataclass

from sqlalchemy import func, or_, select, update
from sqlalchemy.orm import Session

from db import audit, filing, identity
from db.history import eyes
from db.models import Image, Patient
from db.persons import Details
from db.queues import reports
from db.terms import Action


@dataclass(frozen=True)
class Holdings:
    images: int
    aliases: list[str]  # the IDs that were merged into this patient
    in_doubt: int  # further pictures that bear one of the IDs


def records(session: Session, patient: Patient) -> list[Patient]:
    """The patient's own, and those that were merged into it."""
    return [patient, *session.scalars(select(Patient).where(Patient.merged_into_id == patient.id))]


def holdings(session: Session, patient: Patient) -> Holdings:
    own, *merged = records(session, patient)
    count = select(func.count()).select_from(Image).where(Image.replaced_by_id.is_(None))
    doubted = Image.claimed_patient_id.in_([each.id for each in (own, *merged)]), Image.identity_doubt.is_not(None)
    return Holdings(
        session.scalar(count.where(Image.patient_id == patient.id)) or 0,
        sorted(each.identifier for each in merged),
        session.scalar(count.where(*doubted, Image.skip_reason.is_(None))) or 0,
    )


def merge(session: Session, duplicate: Patient, kept: Patient, actor: str) -> int:
    """The duplicate's row stays, so that later images under its ID follow. Returns how many images moved.

    Its photos stay the same eyes', so what waits on the worklist goes on waiting.
    """
    moving = update(Image).where(Image.patient_id == duplicate.id).values(patient_id=kept.id)
    studies = session.scalars(moving.returning(Image.study_id)).all()
    aliases = or_(Patient.id == duplicate.id, Patient.merged_into_id == duplicate.id)
    session.execute(update(Patient).where(aliases).values(merged_into_id=kept.id))
    own, other = identity.of_record(kept), identity.of_record(duplicate)
    lacking = Details([] if own.names else other.names, other.birth_date, other.sex)
    identity.describe(kept, identity.combined(own, lacking))
    for patient in (duplicate, kept):
        eyes.mark_patient_outdated(session, patient.id)
    for study_id in set(filter(None, studies)):
        reports.reconsider(session, study_id)
    filing.review_doubts(session, kept.id)
    audit.record(session, actor, Action.MERGE, f"{len(studies)} images to patient {kept.id}", duplicate.id)
    audit.record(session, actor, Action.MERGE, f"{len(studies)} images from patient {duplicate.id}", kept.id)
    return len(studies)


def unmerge(session: Session, alias: Patient, actor: str) -> int:
    """The images that bear its ID go back, also those that came since. Returns how many."""
    kept_id, alias.merged_into_id = alias.merged_into_id, None
    session.flush()
    held = select(Image).where(Image.patient_id == kept_id, Image.replaced_by_id.is_(None)).order_by(Image.id)
    for image in session.scalars(held).all():
        filing.refile(session, image)
    filing.review_doubts(session, alias.id)
    moved = holdings(session, alias).images
    audit.record(session, actor, Action.UNMERGE, f"{moved} images to patient {alias.id}", kept_id)
    audit.record(session, actor, Action.UNMERGE, f"{moved} images from patient {kept_id}", alias.id)
    return moved
