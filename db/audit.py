"""Who did what."""

from sqlalchemy import insert
from sqlalchemy.orm import Session

from db.models import AuditEntry
from db.terms import Action

_ADD = insert(AuditEntry)


def record(session: Session, actor: str, action: Action, detail: str, patient_id: int | None = None) -> None:
    """`detail` outlives an erasure: it must hold no name and no Patient ID."""
    session.connection().execute(_ADD, {"actor": actor, "action": action, "detail": detail, "patient_id": patient_id})
