"""The record of stored files that are missing or damaged."""

from typing import Literal

from sqlalchemy import delete, false, func, select, update
from sqlalchemy.orm import Session

from db.clock import now
from db.models import BrokenFile, Delivery, Image, Output, Run
from db.queues import tasks

Owner = Literal["image", "output"]


def mark(session: Session, owner: Owner, row_id: int, problem: str) -> None:
    if session.get(Image if owner == "image" else Output, row_id) is None:  # erased meanwhile
        return
    key = {f"{owner}_id": row_id}
    broken = session.scalar(select(BrokenFile).filter_by(**key)) or BrokenFile(**key)
    broken.problem, broken.checked_at = problem, now()
    session.add(broken)


def clear(session: Session, owner: Owner, row_id: int) -> None:
    """The file is sound again, so what failed for want of it is tried again."""
    session.execute(delete(BrokenFile).filter_by(**{f"{owner}_id": row_id}))
    if owner == "image":
        tasks.revive(session, Run, Run.image_id == row_id)
    else:
        tasks.hasten(session, Delivery, Delivery.output_id == row_id)


def accept_loss(session: Session) -> int:
    """A lost image's results stand. A lost output can no longer be sent."""
    lost_outputs = select(BrokenFile.output_id)
    session.execute(delete(Delivery).where(Delivery.finished_at.is_(None), Delivery.output_id.in_(lost_outputs)))
    new = update(BrokenFile).where(BrokenFile.accepted == false())
    return session.connection().execute(new.values(accepted=True)).rowcount


def count(session: Session, accepted: bool = False) -> int:
    return session.scalar(select(func.count()).where(BrokenFile.accepted == accepted)) or 0


def summary(session: Session) -> str | None:
    if number := count(session):
        return f"Stored files are missing or damaged ({number:,} found so far): `fundusd verify` names them"
    return None
