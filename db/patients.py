"""Finding a patient."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from db.models import Patient


def survivor(session: Session, patient: Patient) -> Patient:
    """The patient who holds this one's images after any merges."""
    while patient.merged_into_id is not None:
        patient = session.get_one(Patient, patient.merged_into_id)
    return patient


def with_identifier(session: Session, identifier: str, issuer: str | None = None) -> list[Patient]:
    """Everyone whom the ID may mean. An empty issuer means "none"; None means "any"."""
    query = select(Patient).where(Patient.identifier == identifier).order_by(Patient.issuer)
    found = session.scalars(query if issuer is None else query.where(Patient.issuer == issuer)).all()
    return list(dict.fromkeys(survivor(session, patient) for patient in found))
