"""Merging and erasing patients. Each is one transaction, with its audit record."""

from dataclasses import dataclass

from sqlalchemy import delete, exists, func, or_, select, update
from sqlalchemy.orm import Session

from db import audit
from db.history import eyes
from db.models import EyeHistory, Image, Patient, Study
from db.names import searchable
from db.terms import Action


@dataclass(frozen=True)
class Holdings:
    images: int
    aliases: list[str]  # the IDs that were merged into this patient


def holdings(session: Session, patient: Patient) -> Holdings:
    images = session.scalar(select(func.count()).where(Image.patient_id == patient.id))
    aliases = session.scalars(select(Patient.identifier).where(Patient.merged_into_id == patient.id))
    return Holdings(images or 0, sorted(aliases))


def merge(session: Session, duplicate: Patient, kept: Patient, actor: str) -> int:
    """The duplicate's row stays, so that later images under its ID follow. Returns how many images moved."""
    moving = update(Image).where(Image.patient_id == duplicate.id).values(patient_id=kept.id)
    moved = session.connection().execute(moving).rowcount
    session.execute(delete(EyeHistory).where(EyeHistory.patient_id == duplicate.id))
    aliases = or_(Patient.id == duplicate.id, Patient.merged_into_id == duplicate.id)
    session.execute(update(Patient).where(aliases).values(merged_into_id=kept.id))
    kept.name, kept.birth_date = kept.name or duplicate.name, kept.birth_date or duplicate.birth_date
    words = searchable(kept.name, kept.identifier) + kept.search_name + duplicate.search_name
    kept.search_name = "".join(f" {word}" for word in dict.fromkeys(words.split()))
    eyes.mark_patient_outdated(session, kept.id)
    audit.record(session, actor, Action.MERGE, f"{moved} images to patient {kept.id}", duplicate.id)
    audit.record(session, actor, Action.MERGE, f"{moved} images from patient {duplicate.id}", kept.id)
    return moved


def erase(session: Session, patient: Patient, actor: str) -> list[str]:
    """Every row that hangs from the patient goes too. Returns the hashes that name the files."""
    images = session.execute(select(Image.sha256, Image.study_id).where(Image.patient_id == patient.id)).all()
    audit.record(session, actor, Action.ERASE, f"{len(images)} images", patient.id)
    session.execute(delete(Patient).where(Patient.id == patient.id))
    emptied = Study.id.in_({study_id for _, study_id in images}), ~exists().where(Image.study_id == Study.id)
    session.connection().execute(delete(Study).where(*emptied))
    return [sha256 for sha256, _ in images]
