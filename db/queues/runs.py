"""The queue of analyses."""

from collections.abc import Collection
from dataclasses import dataclass

from sqlalchemy import Select, bindparam, delete, exists, func, insert, literal, or_, select, update
from sqlalchemy.orm import Session

from db import worklist
from db.clock import now
from db.history import eyes
from db.models import CURRENT_RESULT, Detail, Image, Run, StoredResult
from db.queues import reports, tasks
from db.results import current_result
from db.terms import Priority, State

MOST_BATCH_BYTES = 256 * 2**20


@dataclass(frozen=True)
class QueuedImage:
    run_id: int
    image_id: int
    sha256: str
    size_bytes: int
    priority: int
    failures: int
    side: str | None


def next_batch(session: Session, size: int, lowest: Priority, in_flight: Collection[int]) -> list[QueuedImage]:
    """The most urgent runs, all of one priority. One that has failed before goes alone, after the new ones."""
    query = (
        select(Run.id, Image.id, Image.sha256, Image.size_bytes, Run.priority, Run.failures, Image.stated_side)
        .join(Run.image)
        .where(tasks.is_due(Run), Run.id.not_in(in_flight))
        .order_by(Run.priority, Run.id)
    )
    new = query.where(Run.priority <= lowest, Run.failures == 0).limit(size)
    jobs = [QueuedImage(*row) for row in session.execute(new)]
    if not jobs or jobs[0].priority > Priority.LIVE:
        again = query.where(Run.priority <= (jobs[0].priority - 1 if jobs else lowest), Run.failures > 0)
        jobs = [QueuedImage(*row) for row in session.execute(again.limit(1))] or jobs
    batch = jobs[:1]
    for job in jobs[1:]:
        too_big = sum(other.size_bytes for other in (*batch, job)) > MOST_BATCH_BYTES
        if too_big or job.priority != batch[0].priority:
            break
        batch.append(job)
    return batch


def pending(session: Session, lowest: Priority) -> int:
    return session.scalar(select(func.count()).where(Run.state == State.PENDING, Run.priority <= lowest)) or 0


def queue(session: Session, image_ids: Select[int], priority: Priority) -> None:
    """Queues the images in the query's order. One that is queued already keeps its run, at the higher priority."""
    connection = session.connection()
    open_runs = update(Run).where(Run.finished_at.is_(None), Run.image_id.in_(image_ids.order_by(None)))
    connection.execute(open_runs.where(Run.priority > priority).values(priority=priority))
    unqueued = image_ids.where(~exists().where(Run.image_id == Image.id, Run.finished_at.is_(None)))
    connection.execute(insert(Run).from_select(["image_id", "priority"], unqueued.add_columns(literal(int(priority)))))


def restart(session: Session, image_id: int, priority: Priority) -> None:
    """The image's file or side has changed, so an analysis that is under way must not be recorded."""
    session.execute(delete(Run).where(Run.image_id == image_id, Run.finished_at.is_(None)))
    session.execute(insert(Run), {"image_id": image_id, "priority": priority})


def set_aside(session: Session, run_id: int, error: str) -> None:
    """At once, because another try cannot help. The image's present result stands."""
    tasks.fail(session, Run, [run_id], error, most_tries=1)
    if patient_id := session.scalar(select(Image.patient_id).join(Run).where(Run.id == run_id)):
        eyes.mark_patient_outdated(session, patient_id)  # its other photos need not wait for this one


_RUN_OF_IMAGE = select(Run.priority).where(Run.image_id == Image.id, Run.finished_at.is_(None), Run.error.is_(None))
_MORE_TO_COME = select(
    exists().where(Image.patient_id == bindparam("patient"), _RUN_OF_IMAGE.scalar_subquery() <= bindparam("priority"))
)


def record(session: Session, run_id: int, result: StoredResult) -> bool:
    """Stores a result, and queues whatever follows from it. False if the run is no longer wanted."""
    if not tasks.finish(session, Run, run_id):
        return False
    image, urgency = session.execute(select(Image, Run.priority).join(Run.image).where(Run.id == run_id)).one()
    priority = Priority(urgency)
    sides = [result.side or image.stated_side]
    if old := current_result(session, image.id):
        old.superseded_at = now()
        session.execute(update(Detail).where(Detail.result_id == old.id).values(signature=None, preview=None))
        sides.append(old.side or image.stated_side)
    result.image_id = image.id
    session.add(result)
    session.flush()
    worklist.check_filing(session, image, result)
    if image.patient_id is not None:
        _pull_forward(session, image.patient_id, result, priority)
        others = {"patient": image.patient_id, "priority": min(priority, Priority.BACKLOG)}
        more_to_come = priority is not Priority.LIVE and bool(session.connection().scalar(_MORE_TO_COME, others))
        eyes.result_changed(session, image, sides, more_to_come)
    if image.wants_report:
        reports.queue(session, result.id, priority)
    return True


def _pull_forward(session: Session, patient_id: int, result: StoredResult, priority: Priority) -> None:
    """No change is computed across two fingerprints, so a patient who is begun is finished, even by day."""
    behind = (
        select(Image.id)
        .outerjoin(StoredResult, CURRENT_RESULT)
        .where(Image.patient_id == patient_id, Image.skip_reason.is_(None))
        .where(or_(StoredResult.id.is_(None), StoredResult.fingerprint != result.fingerprint))
    )
    if session.scalar(behind.limit(1)) is None:
        return
    if priority is Priority.LIVE and result.side:
        same_eye = or_(eyes.FILED_SIDE.is_(None), eyes.FILED_SIDE.in_([result.side]))
        queue(session, behind.where(same_eye), Priority.PRIOR)
    queue(session, behind, Priority.BACKLOG)
