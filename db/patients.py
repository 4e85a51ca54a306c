"""Finding a patient."""

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from db.models import Patient


def survivor(session: Session, patient: Patient) -> Patient:
    """The patient who holds this one's images after any merges."""
    while patient.merged_into_id is not None:
        patient = session.get_one(Patient, patient.merged_into_id)
    return patient


def with_identifier(session: Session, identifier: str, issuer: str | None = None) -> dict[Patient, str]:
    """Everyone whom the ID may mean, with the issuer under which it does. An empty issuer is "none"; None is "any"."""
    query = select(Patient).where(Patient.identifier == identifier).order_by(Patient.issuer)
    found = session.scalars(query if issuer is None else query.where(Patient.issuer == issuer)).all()
    return {survivor(session, patient): patient.issuer for patient in found}


def records_of(session: Session, patient_id: int) -> list[Patient]:
    """The patient who was kept, then the records that were merged into theirs. Empty once erased."""
    if (patient := session.get(Patient, patient_id)) is None:
        return []
    kept = survivor(session, patient)
    return [kept, *session.scalars(select(Patient).where(Patient.merged_into_id == kept.id))]


def from_id(session: Session, first_id: int, limit: int) -> list[Patient]:
    """A page of everyone, which stays in step while patients are added and erased."""
    everyone = select(Patient).where(Patient.id >= first_id, func.coalesce(Patient.merged_into_id, 0) == 0)
    return list(session.scalars(everyone.order_by(Patient.id).limit(limit)))
