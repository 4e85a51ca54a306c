"""What people decided about an image. A decision stands until it is undone; of one kind, the last counts."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from db import audit
from db.clock import now
from db.models import Decision, Image
from db.terms import Act, Action

IS_STANDING = Decision.undone_at.is_(None)


def record(
    session: Session, image: Image, kind: Act, value: dict[str, Any], actor: str, note: str | None = None
) -> Decision:
    decision = Decision(image=image, kind=kind, value=value, actor=actor, note=(note or "").strip() or None)
    session.add(decision)
    session.flush()
    audit.record(session, actor, Action.DECIDE, f"{kind} of image {image.id}", image.patient_id)
    return decision


def undo(session: Session, decision: Decision, actor: str) -> None:
    """Only marks it. The caller brings what followed from it up to date."""
    decision.undone_at, decision.undone_by = now(), actor
    session.flush()
    audit.record(
        session, actor, Action.UNDO, f"{decision.kind} of image {decision.image_id}", decision.image.patient_id
    )


def standing(session: Session, image_id: int, *kinds: Act) -> Sequence[Decision]:
    """Oldest first."""
    query = select(Decision).where(Decision.image_id == image_id, Decision.kind.in_(kinds), IS_STANDING)
    return session.scalars(query.order_by(Decision.id)).all()


def of_image(session: Session, image_id: int) -> Sequence[Decision]:
    """Newest first, the undone ones too."""
    return session.scalars(select(Decision).where(Decision.image_id == image_id).order_by(Decision.id.desc())).all()
