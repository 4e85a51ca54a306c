"""The queue of what is to be fetched from the PACS: a patient's earlier images, and studies that were missed."""

from collections.abc import Collection
from datetime import timedelta
from typing import Any

from sqlalchemy import ColumnElement, bindparam, exists, func, insert, select, union, update
from sqlalchemy.orm import Session

from db.clock import after_failures, now
from db.models import Image, Output, Study
from db.models.fetches import Fetch, Occasion
from db.queues import tasks
from db.terms import Origin, State

LONGEST_WAIT_UNREACHABLE = timedelta(minutes=1)
LONGEST_WAIT_REFUSED = timedelta(minutes=10)
MOST_TRIES = 12
"""About half an hour of refusals. A PACS that does not answer is waited for without limit."""

_HAS_STUDY = (
    select(Image.id)
    .where(Image.patient_id == bindparam("patient"), Image.study_id == bindparam("study"))
    .where(Image.wants_report | (Image.origin == Origin.PUSHED))
    .limit(1)
)


def want(session: Session, patient_id: int, study_id: int | None) -> None:
    """Call before the image is added. The first live image of each study asks, and renews a fetch that is open."""
    connection = session.connection()
    if connection.scalar(_HAS_STUDY, {"patient": patient_id, "study": study_id}):
        return
    still_open = update(Fetch).where(*_priors_of(patient_id), Fetch.finished_at.is_(None))
    if not connection.execute(
        still_open.values(state=State.PENDING, failures=0, queued_at=now(), due_at=now())
    ).rowcount:
        connection.execute(insert(Fetch), {"occasion": Occasion.NEW_STUDY, "patient_id": patient_id})


def _priors_of(patient_id: Any) -> tuple[ColumnElement[bool], ...]:
    return Fetch.patient_id == patient_id, Fetch.occasion == Occasion.NEW_STUDY


def are_awaited(patient_id: Any) -> ColumnElement[bool]:
    """`patient_id` is a value or a column."""
    # The state is not compared directly, so that the planner starts from the patient and not from the whole queue.
    return exists().where(*_priors_of(patient_id), Fetch.finished_at.is_(None), Fetch.state != State.SET_ASIDE)


def last_error(session: Session, patient_id: int) -> str | None:
    """Why the patient's history may be incomplete."""
    return session.scalar(select(Fetch.error).where(Fetch.patient_id == patient_id).order_by(Fetch.id.desc()).limit(1))


def next_due(session: Session) -> Fetch | None:
    return session.scalar(select(Fetch).where(tasks.is_due(Fetch)).order_by(Fetch.failures, Fetch.id).limit(1))


def pushed_studies(session: Session, patient_id: int) -> set[str]:
    """Their other images are on their way, and their sender expects reports."""
    pushed = Image.patient_id == patient_id, Image.origin == Origin.PUSHED
    return set(session.scalars(select(Study.uid).join(Image).where(*pushed)))


def stored(session: Session, sop_instance_uids: Collection[str]) -> set[str]:
    """Those that we hold, or wrote ourselves."""
    columns = Image.sop_instance_uid, Output.sop_instance_uid
    return set(session.scalars(union(*(select(uid).where(uid.in_(sop_instance_uids)) for uid in columns))))


def finish(session: Session, fetch: Fetch) -> None:
    """Unless a new study has renewed it meanwhile."""
    unchanged = update(Fetch).where(Fetch.id == fetch.id, Fetch.queued_at == fetch.queued_at)
    if session.connection().execute(unchanged.values(identifier=None, issuer=None)).rowcount:
        tasks.finish(session, Fetch, fetch.id)


def refused(session: Session, fetch: Fetch, error: str, for_good: bool = False) -> None:
    tasks.fail(session, Fetch, [fetch.id], error, LONGEST_WAIT_REFUSED, 1 if for_good else MOST_TRIES)


def unreachable(session: Session, error: str, failed_calls: int) -> None:
    """Everything that is due waits together, so that a long queue makes one call and not thousands."""
    failures = func.coalesce(func.nullif(Fetch.failures, 0), 1)  # an outage uses up no tries
    due_at = after_failures(failed_calls, LONGEST_WAIT_UNREACHABLE)
    session.connection().execute(
        update(Fetch).where(tasks.is_due(Fetch)).values(failures=failures, error=error, due_at=due_at)
    )


def set_aside_all(session: Session, error: str) -> None:
    session.execute(update(Fetch).where(Fetch.state == State.PENDING).values(state=State.SET_ASIDE, error=error))
