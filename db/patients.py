"""Finding a patient."""

from sqlalchemy import select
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
