"""Turns a typed patient ID or UID into one patient or image."""

from collections.abc import Sequence

from sqlalchemy import ColumnElement, select
from sqlalchemy.orm import Session

from daemon.exceptions import Problem
from db.models import Image, Patient
from db.patients import with_identifier


def find_patient(session: Session, identifier: str, issuer: str | None, flag: str = "--issuer") -> Patient:
    found = with_identifier(session, identifier.strip(), issuer)
    if not found:
        raise Problem(f"No patient has the ID {identifier!r}" + (f" from issuer {issuer!r}" if issuer else ""))
    if len(found) > 1:
        choices = " or ".join(f"{flag} {each!r}" for each in found.values())
        raise Problem(f"{len(found)} patients have the ID {identifier!r}: add {choices}")
    return next(iter(found))


def find_alias(session: Session, identifier: str, issuer: str | None) -> Patient:
    """The record of an ID that was merged into another."""
    merged = select(Patient).where(Patient.identifier == identifier.strip(), Patient.merged_into_id.is_not(None))
    found = [each for each in session.scalars(merged) if issuer in (None, each.issuer)]
    if not found:
        raise Problem(f"The ID {identifier!r} is not merged into another")
    if len(found) > 1:
        raise Problem(f"Several issuers use this ID: add {' or '.join(f'--issuer {each.issuer!r}' for each in found)}")
    return found[0]


def find_image(session: Session, sop_instance_uid: str, number: int | None) -> Image:
    named = select(Image).where(Image.sop_instance_uid == sop_instance_uid.strip(), Image.replaced_by_id.is_(None))
    found = [each for each in session.scalars(named.order_by(Image.id)) if number in (None, each.id)]
    if not found:
        raise Problem(f"No image has the UID {sop_instance_uid!r}" + (f" and the number {number}" if number else ""))
    if len(found) > 1:
        choices = " or ".join(f"--number {each.id} (received {each.received_at:%Y-%m-%d %H:%M} UTC)" for each in found)
        raise Problem(f"{len(found)} images have this UID: add {choices}")
    return found[0]


def pictures_of(session: Session, patient: Patient | None) -> Sequence[Image]:
    """With those that wait under one of the patient's IDs. None stands for nobody."""
    whose: ColumnElement[bool] = Image.patient_id.is_(None)
    if patient:
        ids = select(Patient.id).where((Patient.id == patient.id) | (Patient.merged_into_id == patient.id))
        whose = (Image.patient_id == patient.id) | (whose & Image.claimed_patient_id.in_(ids))
    query = select(Image).where(whose, Image.skip_reason.is_(None))
    return session.scalars(query.order_by(Image.acquired_at.nulls_last(), Image.id)).all()
