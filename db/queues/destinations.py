"""The deliveries of each destination, which they name by its title in the settings."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import ColumnElement, delete, exists, func, select, update
from sqlalchemy.orm import Session, aliased

from db.clock import now
from db.models import Delivery, Heartbeat, Output
from db.queues import tasks
from db.terms import State

UNKNOWN = (
    "No destination in the daemon's settings has this title, so nothing is tried: "
    "`fundusd retry --redirect OLD=NEW`, or `--drop OLD`"
)
IS_OPEN = Delivery.state.in_([State.PENDING, State.SET_ASIDE])


@dataclass(frozen=True)
class Destination:
    title: str
    waiting: int
    last_delivery: datetime | None
    is_known: bool  # otherwise it has left the daemon's settings, and nothing is tried


def known_titles(session: Session) -> list[str]:
    """As the daemon last ran. A command's own settings may lack them."""
    return session.scalar(select(Heartbeat.destinations).where(Heartbeat.id == 1)) or []


def summary(session: Session) -> list[Destination]:
    counts = select(Delivery.destination, func.count()).where(IS_OPEN).group_by(Delivery.destination)
    waiting, known = dict(session.execute(counts).all()), known_titles(session)
    last = select(func.max(Delivery.finished_at))
    return [
        Destination(title, waiting.get(title, 0), session.scalar(last.filter_by(destination=title)), title in known)
        for title in dict.fromkeys([*known, *waiting])
    ]


def failure(session: Session, titles: Collection[str]) -> str | None:
    """Of a destination that fails to take an SR, and has taken no later one."""
    reports = select(Delivery).join(Delivery.output).where(Output.kind == "sr")
    for title in titles:
        to_it = reports.where(Delivery.destination == title)
        failing = to_it.where(Delivery.state == State.PENDING, Delivery.failures > 0)
        last = session.scalar(failing.order_by(Delivery.id.desc()).limit(1))
        if last and not session.scalar(
            to_it.where(Delivery.finished_at > last.queued_at, Delivery.id > last.id).limit(1)
        ):
            return f"Reports do not reach {title}. {last.error}"
    return None


def _newly_unknown(titles: Collection[str]) -> list[ColumnElement[bool]]:
    return [IS_OPEN, Delivery.destination.not_in(titles), Delivery.error.is_distinct_from(UNKNOWN)]


def newly_unknown(session: Session, titles: Collection[str]) -> list[str]:
    return list(session.scalars(select(Delivery.destination).where(*_newly_unknown(titles)).distinct()))


def reconcile(session: Session, titles: Collection[str]) -> None:
    """Sets aside what waits for another title than these, and revives it when its title is back."""
    session.execute(update(Delivery).where(*_newly_unknown(titles)).values(state=State.SET_ASIDE, error=UNKNOWN))
    back = update(Delivery).where(Delivery.error == UNKNOWN, IS_OPEN, Delivery.destination.in_(titles))
    session.execute(back.values(state=State.PENDING, failures=0, error=None, due_at=now()))


def redirect(session: Session, old: str, new: str) -> int:
    """An object that is for both goes once."""
    twin = aliased(Delivery)
    count = drop(session, old, exists().where(twin.output_id == Delivery.output_id, twin.destination == new))
    moved = update(Delivery).where(IS_OPEN, Delivery.destination == old)
    moved = moved.values(destination=new, state=State.PENDING, failures=0, error=None, due_at=now())
    return count + session.connection().execute(moved).rowcount


def drop(session: Session, title: str, *conditions: ColumnElement[bool]) -> int:
    dropped = delete(Delivery).where(IS_OPEN, Delivery.destination == title, *conditions)
    return session.connection().execute(dropped).rowcount


def revive(session: Session) -> int:
    """Those that can be tried."""
    return tasks.revive(session, Delivery, Delivery.error != UNKNOWN)
