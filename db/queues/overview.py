"""The state of the work, for `status`, the metrics and the operations page. It names no patient."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import ColumnElement, func, literal, select, true
from sqlalchemy.orm import Session

from db import broken_files
from db.clock import now
from db.models import IS_CURRENT, Delivery, Heartbeat, Image, Patient, Run, StoredResult, Task
from db.queues import destinations
from db.queues.destinations import Destination
from db.queues.tasks import KINDS
from db.terms import Priority, State

MOST_LISTED = 20
MOST_SILENCE = timedelta(seconds=30)  # between heartbeats


@dataclass(frozen=True)
class Queue:
    name: str  # live, backlog, nightly, report, delivery, commitment or priors
    waiting: int
    oldest: datetime | None


@dataclass(frozen=True)
class Stuck:
    """Tasks that last failed for the same reason."""

    kind: str  # analysis, report, delivery, commitment or priors
    destination: str | None
    set_aside: bool  # otherwise they are being retried
    count: int
    error: str
    since: datetime


@dataclass(frozen=True)
class Unmeasured:
    """A recent object that has no measurements."""

    image_id: int
    sop_instance_uid: str
    sender: str | None
    received_at: datetime
    status: str  # failed, ungradable, unsupported, skipped or set aside
    reason: str


@dataclass(frozen=True)
class Overview:
    patients: int
    images: int
    uid_conflicts: int  # images that share a UID with other content
    last_hour: int  # analyses
    last_day: dict[str, int]  # analyses by status
    reprocessed_last_day: int
    queues: list[Queue]
    stuck: list[Stuck]
    unmeasured: list[Unmeasured]  # newest first, with the latest of each status
    destinations: list[Destination]
    broken_files: int  # stored files that were found missing or damaged


def overview(session: Session) -> Overview:
    def count(table: type, *conditions: ColumnElement[bool]) -> int:
        return session.scalar(select(func.count()).select_from(table).where(*conditions)) or 0

    day_ago = now() - timedelta(days=1)
    by_status = (
        select(StoredResult.status, func.count()).where(StoredResult.created_at > day_ago).group_by(StoredResult.status)
    )
    return Overview(
        patients=count(Patient) - count(Patient, Patient.merged_into_id > 0),
        images=count(Image),
        uid_conflicts=count(Image, Image.uid_conflict == true()),
        last_hour=count(StoredResult, StoredResult.created_at > now() - timedelta(hours=1)),
        last_day=dict(session.execute(by_status).all()),
        reprocessed_last_day=count(StoredResult, StoredResult.superseded_at > day_ago),
        queues=queues(session),
        stuck=stuck(session),
        unmeasured=_unmeasured(session),
        destinations=destinations.summary(session),
        broken_files=broken_files.count(session),
    )


def problems(session: Session) -> list[str]:
    """What a running daemon says is wrong with it."""
    heartbeat = session.get(Heartbeat, 1)
    if heartbeat and now() - heartbeat.at > MOST_SILENCE:
        seconds = (now() - heartbeat.at).total_seconds()
        return [f"It has written nothing for {seconds:,.0f} s: the database is locked, full or read-only, or it hangs"]
    return heartbeat.problems if heartbeat else []


def queues(session: Session) -> list[Queue]:
    def queue(name: str, kind: type[Task], *conditions: ColumnElement[bool]) -> Queue:
        waiting, first = session.execute(
            select(func.count(), func.min(kind.id)).where(kind.state == State.PENDING, *conditions)
        ).one()
        return Queue(name, waiting, session.scalar(select(kind.queued_at).where(kind.id == first)) if waiting else None)

    return [
        queue("live", Run, Run.priority <= Priority.PRIOR),
        queue("backlog", Run, Run.priority == Priority.BACKLOG),
        queue("nightly", Run, Run.priority == Priority.NIGHTLY),
        *(queue(name, kind) for name, kind in KINDS.items() if kind is not Run),
    ]


def stuck(session: Session) -> list[Stuck]:
    found = []
    for name, kind in KINDS.items():
        place: list[Any] = [Delivery.destination] if kind is Delivery else []
        query = (
            select(kind.state, func.count(), kind.error, func.min(kind.queued_at), *place)
            .where(kind.error.is_not(None))
            .group_by(kind.state, kind.error, *place)
            .order_by(func.count().desc())
            .limit(MOST_LISTED)
        )
        for state, count, error, since, *destination in session.execute(query):
            aside = state == State.SET_ASIDE
            found.append(Stuck(name, next(iter(destination), None), aside, count, str(error), since))
    return found


def _unmeasured(session: Session) -> list[Unmeasured]:
    about = select(Image.id, Image.sop_instance_uid, Image.sender, Image.received_at)
    results = (
        about.add_columns(StoredResult.status, StoredResult.reason)
        .join(StoredResult, StoredResult.image_id == Image.id)
        .where(IS_CURRENT, StoredResult.reason.is_not(None))
        .order_by(StoredResult.id.desc())
    )
    skipped = about.add_columns(literal("skipped"), Image.skip_reason).where(Image.skip_reason.is_not(None))
    aside = about.add_columns(literal("set aside"), Run.error).join(Run).where(Run.state == State.SET_ASIDE)
    unreadable = results.where(StoredResult.status == "failed")  # or a run of bad shots would hide them
    queries = (
        results.where(StoredResult.status != "failed"),
        unreadable,
        skipped.order_by(Image.id.desc()),
        aside.order_by(Run.id.desc()),
    )
    rows: list[Any] = [row for query in queries for row in session.execute(query.limit(MOST_LISTED))]
    found = [Unmeasured(*row) for row in rows]
    return sorted(found, key=lambda entry: entry.image_id, reverse=True)
