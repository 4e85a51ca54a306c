"""Who did what."""

from collections.abc import Iterable

from sqlalchemy import insert
from sqlalchemy.orm import Session

from db.models import AuditEntry
from db.terms import Action

ITSELF = "fundusd"
"""The actor of what follows by itself from another act."""

_ADD = insert(AuditEntry)


def record(session: Session, actor: str, action: Action, detail: str, patient_id: int | None = None) -> None:
    """`detail` outlives an erasure: it must hold no name and no Patient ID."""
    session.connection().execute(_ADD, {"actor": actor, "action": action, "detail": detail, "patient_id": patient_id})


def record_shown(session: Session, actor: str, what: str, patient_ids: Iterable[int | None]) -> None:
    """A list, a search or an export: one entry for each patient in it. `what` is never what was typed."""
    entry = {"actor": actor, "action": Action.QUERY, "detail": what}
    session.connection().execute(_ADD, [entry | {"patient_id": each} for each in dict.fromkeys(patient_ids) or [None]])


def person(actor: str) -> str:
    """Without the address that the web port adds."""
    return actor.rpartition("@")[0] or actor
