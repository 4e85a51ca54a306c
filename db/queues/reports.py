"""The queue of reports to write, and when a new result deserves a corrected one."""

from collections.abc import Collection, Iterable
from datetime import timedelta

from sqlalchemy import Select, and_, bindparam, case, exists, insert, or_, select
from sqlalchemy.orm import Session, aliased

from db.clock import now
from db.history.change import CHANGE_THRESHOLD_DEG
from db.models import Delivery, EyeHistory, Image, Output, Report, Run, StoredResult
from db.queues import priors, tasks
from db.terms import Change, Priority, State

PATIENCE = timedelta(minutes=2)
"""How long a live report waits for the patient's earlier images."""


def queue(session: Session, result_id: int, priority: Priority) -> None:
    deadline = now() + PATIENCE if priority is Priority.LIVE else None
    session.connection().execute(insert(Report), {"result_id": result_id, "deadline": deadline})


def _ready() -> Select[Report]:
    sibling, older = aliased(Image), aliased(StoredResult)
    is_rerun = exists().where(older.image_id == Image.id, older.id < StoredResult.id).correlate(Image, StoredResult)
    # A subquery per sibling, so that the planner starts from the patient and not from the whole queue.
    state = select(Run.state).where(Run.image_id == sibling.id, Run.finished_at.is_(None))
    lowest = case((Report.deadline.is_(None), int(Priority.BACKLOG)), else_=int(Priority.PRIOR))
    urgent_state = state.where(Run.priority <= lowest).correlate(sibling, Report).scalar_subquery()
    waits = or_(
        exists().where(EyeHistory.patient_id == Image.patient_id, EyeHistory.outdated),
        exists().where(
            sibling.patient_id == Image.patient_id,
            or_(sibling.acquired_at < Image.acquired_at, is_rerun),
            urgent_state == State.PENDING,
        ),
        and_(Report.deadline.is_not(None), priors.are_awaited(Image.patient_id)),
    )
    return (
        select(Report)
        .join(Report.result)
        .join(StoredResult.image)
        .where(Report.state == State.PENDING, Report.due_at <= bindparam("now"))
        .where(Report.id.not_in(bindparam("in_flight", expanding=True)))
        .where(or_(Report.deadline <= bindparam("now"), ~waits))
        .order_by(Report.id)
        .limit(1)
    )


_READY = _ready()
_READY_LIVE = _READY.where(Report.deadline.is_not(None)).order_by(None).order_by(Report.deadline)


def next_ready(session: Session, in_flight: Collection[int]) -> Report | None:
    """A report whose patient's history is as complete as it will get; live ones first."""
    values = {"now": now(), "in_flight": list(in_flight)}
    return session.scalar(_READY_LIVE, values) or session.scalar(_READY, values)


def last_written(session: Session, image_id: int) -> Report | None:
    query = select(Report).join(Report.result).where(StoredResult.image_id == image_id, Report.outputs.any())
    return session.scalar(query.order_by(Report.id.desc()).limit(1))


def differs_materially(written: Report, result: StoredResult, change: Change | None) -> bool:
    """Judged against what the PACS holds, so that small differences cannot add up unreported."""
    old = written.result
    if (old.status, old.side, bool(old.suspected)) != (result.status, result.side, bool(result.suspected)):
        return True
    if old.angle_deg is None or result.angle_deg is None:
        return old.angle_deg != result.angle_deg
    alerts = {Change.NARROWED, Change.WIDENED}
    return abs(result.angle_deg - old.angle_deg) > CHANGE_THRESHOLD_DEG or (
        written.change != change and not alerts.isdisjoint((written.change, change))
    )


def record(
    session: Session,
    report_id: int,
    outputs: Iterable[Output],
    destinations: Collection[str],
    change: Change | None,
    predecessor_id: int | None,
) -> bool:
    """Queues the outputs for each destination. False if the report is no longer wanted."""
    if not tasks.finish(session, Report, report_id):
        return False
    report = session.get_one(Report, report_id)
    report.change, report.predecessor_id = change, predecessor_id
    for output in outputs:
        output.report_id = report_id
        output.deliveries = [Delivery(destination=destination) for destination in destinations]
        session.add(output)
    return True


def reconsider(session: Session, patient_id: int | None, study_id: int) -> None:
    """A verdict, a filing or a person's decision may have changed what the study's report says."""
    reported = Image.study_id == study_id, Image.patient_id == patient_id, Image.wants_report
    waiting = exists().where(Report.result_id == StoredResult.id, Report.finished_at.is_(None))
    current = select(StoredResult.id).join(StoredResult.image).where(*reported, StoredResult.superseded_at.is_(None))
    for result_id in session.scalars(current.where(~waiting)).all():
        queue(session, result_id, Priority.BACKLOG)


def forget(session: Session, patient_ids: Collection[int], image_ids: Collection[int]) -> list[tuple[str, str]]:
    """Before an erasure: the file name and UID of each output that goes with it."""
    query = select(Output.file_name, Output.sop_instance_uid).join(Output.report).join(Report.result)
    return [(name, uid) for name, uid in session.execute(query.where(StoredResult.image_id.in_(image_ids)))]
