"""Who did what."""

from sqlalchemy import insert
from sqlalchemy.orm import Session

from db.models import AuditEntry
from db.terms import Action


def record(session: Session, actor: str, action: Action, detail: str, patient_id: int | None = None) -> None:
    """`detail` outlives an erasure: it must hold no name and no Patient ID."""
    session.execute(insert(AuditEntry), {"actor": actor, "action": action, "detail": detail, "patient_id": patient_id})
