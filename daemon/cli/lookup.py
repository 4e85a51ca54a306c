"""Turns a typed patient ID into one patient."""

from sqlalchemy.orm import Session

from daemon.exceptions import Problem
from db.models import Patient
from db.patients import with_identifier


def find_patient(session: Session, identifier: str, issuer: str | None, flag: str = "--issuer") -> Patient:
    found = with_identifier(session, identifier.strip(), issuer)
    if not found:
        raise Problem(f"No patient has the ID {identifier!r}" + (f" from issuer {issuer!r}" if issuer else ""))
    if len(found) > 1:
        choices = " or ".join(f"{flag} {each!r}" for each in found.values())
        raise Problem(f"{len(found)} patients have the ID {identifier!r}: add {choices}")
    return next(iter(found))
