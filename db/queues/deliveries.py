"""The queue of objects to send."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import timedelta

from sqlalchemy import bindparam, func, select, update
from sqlalchemy.orm import Session

from db import audit
from db.clock import after_failures, now
from db.models import Delivery, Output, Report
from db.queues import tasks
from db.terms import Action

MOST_AT_ONCE = 32
LONGEST_WAIT_UNREACHABLE = timedelta(minutes=1)
LONGEST_WAIT_REFUSED = timedelta(hours=1)
"""Longer, because each try sends the whole object."""


@dataclass(frozen=True)
class DueDelivery:
    delivery_id: int
    kind: str
    file_name: str
    sop_class_uid: str
    transfer_syntax_uid: str
    study_id: int
    patient_id: int | None
    sha256: str | None


_DUE = (
    select(Delivery.id, Output.kind, Output.file_name, Output.sop_class_uid, Output.transfer_syntax_uid)
    .add_columns(Report.study_id, Output.patient_id, Output.sha256)
    .join(Delivery.output)
    .join(Output.report)
    .where(tasks.is_due(Delivery, bindparam("now")), Delivery.destination == bindparam("destination"))
    .where(Output.sop_class_uid.not_in(bindparam("classes", expanding=True)))
    .where(Delivery.id.not_in(bindparam("ids", expanding=True)))
    .order_by(Delivery.failures, Delivery.id)
    .limit(MOST_AT_ONCE)
)


def due(
    session: Session, destination: str, but_classes: Collection[str] = (), but_ids: Collection[int] = ()
) -> list[DueDelivery]:
    """The least tried first, so that refused objects never hold up a new report."""
    values = {"now": now(), "destination": destination, "classes": list(but_classes), "ids": list(but_ids)}
    return [DueDelivery(*row) for row in session.connection().execute(_DUE, values)]


def delivered(session: Session, delivery: DueDelivery, destination: str, actor: str) -> None:
    tasks.finish(session, Delivery, delivery.delivery_id)
    detail = f"{delivery.kind} of study {delivery.study_id} to {destination}"
    audit.record(session, actor, Action.DELIVER, detail, delivery.patient_id)


def refused(session: Session, delivery: DueDelivery, error: str, for_good: bool = False) -> None:
    tasks.fail(session, Delivery, [delivery.delivery_id], error, LONGEST_WAIT_REFUSED, 1 if for_good else None)


def unreachable(session: Session, destination: str, error: str) -> None:
    """Everything that is due waits together, so that a long queue makes one call and not thousands."""
    waiting = (tasks.is_due(Delivery), Delivery.destination == destination)
    failures = (session.scalar(select(func.max(Delivery.failures)).where(*waiting)) or 0) + 1
    due_at = after_failures(failures, LONGEST_WAIT_UNREACHABLE)
    session.connection().execute(
        update(Delivery).where(*waiting).values(failures=Delivery.failures + 1, error=error, due_at=due_at)
    )
