"""What runs, reports, deliveries, commitments and fetches have in common."""

from collections.abc import Collection
from datetime import datetime, timedelta

from sqlalchemy import BindParameter, ColumnElement, and_, select, update
from sqlalchemy.orm import Session

from db.clock import after_failures, now
from db.models import Commitment, Delivery, Report, Run, Task
from db.models.fetches import Fetch
from db.terms import State

KINDS: dict[str, type[Task]] = {
    "analysis": Run,
    "report": Report,
    "delivery": Delivery,
    "commitment": Commitment,
    "priors": Fetch,
}

MOST_TRIES = 4
"""For work that crashes or hangs a worker. The first try may have been in a batch, and another image's fault."""


def is_due(kind: type[Task], at: BindParameter[datetime] | None = None) -> ColumnElement[bool]:
    return and_(kind.state == State.PENDING, kind.due_at <= (now() if at is None else at))


def finish(session: Session, kind: type[Task], task_id: int) -> bool:
    """False if the task is done already or was erased, in which case its outcome must be dropped."""
    done = update(kind).where(kind.id == task_id, kind.finished_at.is_(None))
    return bool(session.connection().execute(done.values(state=State.DONE, finished_at=now(), error=None)).rowcount)


def fail(
    session: Session,
    kind: type[Task],
    ids: Collection[int],
    error: str,
    longest_wait: timedelta = timedelta(0),
    most_tries: int | None = MOST_TRIES,
) -> None:
    for task in session.scalars(select(kind).where(kind.id.in_(ids), kind.state == State.PENDING)):
        task.failures += 1
        task.error = error
        task.due_at = after_failures(task.failures, longest_wait)
        if most_tries is not None and task.failures >= most_tries:
            task.state = State.SET_ASIDE


def hasten(session: Session, kind: type[Task], *conditions: ColumnElement[bool]) -> int:
    """Ends every back-off."""
    waiting = update(kind).where(kind.state == State.PENDING, kind.failures > 0, *conditions)
    return session.connection().execute(waiting.values(due_at=now())).rowcount


def revive(session: Session, kind: type[Task], *conditions: ColumnElement[bool]) -> int:
    """Gives what was set aside a new round of tries."""
    aside = update(kind).where(kind.state == State.SET_ASIDE, *conditions)
    return session.connection().execute(aside.values(state=State.PENDING, failures=1, due_at=now())).rowcount
