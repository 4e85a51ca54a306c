"""The queue of what is to be fetched from the PACS: a patient's earlier images, and studies that were missed."""

from collections.abc import Collection, Sequence
from datetime import timedelta, tzinfo
from typing import Any

from sqlalchemy import ColumnElement, bindparam, delete, exists, func, insert, or_, select, union, update
from sqlalchemy.orm import Session

from db.clock import after_failures, now
from db.models import Fetch, Image, Occasion, Output, Study
from db.patients import records_of
from db.queues import tasks
from db.terms import Origin, State

LONGEST_WAIT_UNREACHABLE = timedelta(minutes=1)
LONGEST_WAIT_REFUSED = timedelta(minutes=10)
MOST_TRIES = 12
"""About half an hour of refusals. A PACS that does not answer is waited for without limit."""

STILL_ARRIVING = timedelta(minutes=1)

NO_SOURCE = "There is no query_source in the settings any more"
WILDCARD = "The patient ID holds *, ? or \\, which would match other patients"
UNSEARCHABLE = "This DICOMweb service cannot find a patient ID with such characters: use DIMSE"

_HAS_STUDY = (
    select(Image.id)
    .where(Image.patient_id == bindparam("patient"), Image.study_id == bindparam("study"))
    .where(Image.wants_report | (Image.origin == Origin.PUSHED))
    .limit(1)
)


def has_wildcard(value: str) -> bool:
    """DICOM cannot escape these."""
    return any(sign in value for sign in "*?\\")


def want(session: Session, patient_id: int, study_id: int | None) -> None:
    """Call before the image is added. The first live image of each study asks, and renews a fetch that is open."""
    if not session.connection().scalar(_HAS_STUDY, {"patient": patient_id, "study": study_id}):
        _ask(session, patient_id)


def want_if_refiled(session: Session, image: Image, former_patient_id: int | None) -> None:
    """After a person's correction: a live photo brings the earlier images of the patient whose it turns out to be."""
    is_live = image.wants_report or image.origin == Origin.PUSHED
    if image.patient_id and image.patient_id != former_patient_id and is_live:
        _ask(session, image.patient_id)


def _ask(session: Session, patient_id: int) -> None:
    connection = session.connection()
    fresh: dict[str, Any] = {"state": State.PENDING, "failures": 0, "queued_at": now(), "due_at": now()}
    if not can_be_asked_for(session, patient_id):  # known now, so that an outage of the PACS cannot hide it
        fresh |= {"state": State.SET_ASIDE, "error": WILDCARD}
    still_open = update(Fetch).where(*_priors_of(patient_id), Fetch.finished_at.is_(None))
    if not connection.execute(still_open.values(fresh)).rowcount:
        connection.execute(insert(Fetch), fresh | {"occasion": Occasion.NEW_STUDY, "patient_id": patient_id})


def can_be_asked_for(session: Session, patient_id: int) -> bool:
    return not all(has_wildcard(each.identifier) for each in records_of(session, patient_id))


def poll(session: Session, margin: timedelta, zone: tzinfo) -> None:
    """One row serves every poll. It reaches back to the last that was complete, however long the outage since."""
    fetch = session.scalar(select(Fetch).where(Fetch.occasion == Occasion.POLL))
    if fetch is None:
        session.add(fetch := Fetch(occasion=Occasion.POLL, queued_at=now()))
    elif fetch.state is State.PENDING:
        return
    if fetch.state is not State.SET_ASIDE:
        fetch.since = fetch.report_since = (fetch.queued_at.astimezone(zone) - margin).date()
    fetch.state, fetch.failures, fetch.finished_at = State.PENDING, 0, None
    fetch.queued_at = fetch.due_at = now()


def stop_polling(session: Session) -> None:
    session.execute(delete(Fetch).where(Fetch.occasion == Occasion.POLL))


def _priors_of(patient_id: Any) -> tuple[ColumnElement[bool], ...]:
    return Fetch.patient_id == patient_id, Fetch.occasion == Occasion.NEW_STUDY


def are_awaited(patient_id: Any) -> ColumnElement[bool]:
    """`patient_id` is a value or a column."""
    # The state is not compared directly, so that the planner starts from the patient and not from the whole queue.
    return exists().where(*_priors_of(patient_id), Fetch.finished_at.is_(None), Fetch.state != State.SET_ASIDE)


def last_error(session: Session, patient_id: int) -> str | None:
    """Why the patient's history may be incomplete."""
    latest = select(Fetch.error).where(Fetch.patient_id == patient_id).order_by(Fetch.queued_at.desc())
    return session.scalar(latest.limit(1))


def next_due(session: Session, for_new_studies: bool) -> Fetch | None:
    is_priors = Fetch.occasion == Occasion.NEW_STUDY
    due = select(Fetch).where(tasks.is_due(Fetch), is_priors if for_new_studies else ~is_priors)
    return session.scalar(due.order_by(Fetch.failures, Fetch.id).limit(1))


def interrupted(session: Session) -> Sequence[Fetch]:
    """Those with a C-MOVE that has not ended."""
    is_open = Fetch.state.in_([State.PENDING, State.SET_ASIDE])
    return session.scalars(select(Fetch).where(is_open, Fetch.awaited.is_not(None))).all()


def still_arriving(session: Session, fetch: Fetch, study_uids: Collection[str]) -> set[str]:
    """The rest of these studies is on its way, and is to be reported."""
    is_live = Image.origin == Origin.PUSHED
    if fetch.occasion is Occasion.NEW_STUDY:  # a poll may be bringing it
        is_live |= Image.wants_report
    lately = Study.uid.in_(study_uids), is_live, Image.received_at > fetch.queued_at - STILL_ARRIVING
    return set(session.scalars(select(Study.uid).join(Image, Image.claimed_study_id == Study.id).where(*lately)))


def stored(session: Session, sop_instance_uids: Collection[str], *conditions: ColumnElement[bool]) -> set[str]:
    """Those that we hold, or wrote ourselves. The conditions are on `Image`."""
    held = select(Image.sop_instance_uid).where(Image.sop_instance_uid.in_(sop_instance_uids), *conditions)
    written = select(Output.sop_instance_uid).where(Output.sop_instance_uid.in_(sop_instance_uids))
    return set(session.scalars(union(held, written)))


def missing(session: Session, sop_instance_uids: Collection[str], for_reports: bool = False) -> list[str]:
    """`for_reports`: an image that was only fetched as a prior counts too, because its second arrival reports it."""
    is_settled = or_(
        Image.origin != Origin.FETCHED, Image.wants_report, Image.skip_reason.is_not(None), Image.withdrawn
    )
    held = stored(session, sop_instance_uids, *([is_settled] if for_reports else []))
    return [uid for uid in sop_instance_uids if uid not in held]


def note_progress(session: Session, fetch: Fetch, retrieved: int, awaited: list[str]) -> None:
    progress = {"retrieved": Fetch.retrieved + retrieved, "awaited": awaited or None}
    session.connection().execute(update(Fetch).where(Fetch.id == fetch.id).values(progress))


def finish(session: Session, fetch: Fetch) -> None:
    """Unless a new study has renewed it meanwhile."""
    unchanged = update(Fetch).where(Fetch.id == fetch.id, Fetch.queued_at == fetch.queued_at)
    if session.connection().execute(unchanged.values(identifier=None, issuer=None, awaited=None)).rowcount:
        tasks.finish(session, Fetch, fetch.id)


def refused(session: Session, fetch: Fetch, error: str) -> None:
    tries = 1 if error in (WILDCARD, UNSEARCHABLE) else MOST_TRIES
    tasks.fail(session, Fetch, [fetch.id], error, LONGEST_WAIT_REFUSED, tries)


def unreachable(session: Session, error: str, failed_calls: int) -> None:
    """Everything that is due waits together, so that a long queue makes one call and not thousands."""
    failures = func.coalesce(func.nullif(Fetch.failures, 0), 1)  # an outage uses up no tries
    due_at = after_failures(failed_calls, LONGEST_WAIT_UNREACHABLE)
    session.connection().execute(
        update(Fetch).where(tasks.is_due(Fetch)).values(failures=failures, error=error, due_at=due_at)
    )


def without_source(session: Session) -> None:
    """Or reports would wait for nothing."""
    stop_polling(session)
    session.execute(update(Fetch).where(Fetch.state == State.PENDING).values(state=State.SET_ASIDE, error=NO_SOURCE))
