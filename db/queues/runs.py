"""The queue of analyses."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import (
    BindParameter,
    Select,
    and_,
    bindparam,
    delete,
    exists,
    func,
    insert,
    literal,
    or_,
    select,
    update,
)
from sqlalchemy.orm import Session, joinedload

from db import worklist
from db.clock import now
from db.history import eyes
from db.models import CURRENT_RESULT, IS_CURRENT, Detail, Image, Lesion, Run, StoredResult
from db.queues import reports, tasks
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
    fingerprint: str | None  # of its present result


@dataclass(frozen=True)
class NewResult:
    """Plain rows, which a worker prepares. All that are recorded together have the same keys."""

    columns: dict[str, Any]  # of `StoredResult`
    detail: dict[str, Any]
    lesions: list[dict[str, Any]]


_DUE = (
    select(Run.id, Image.id, Image.sha256, Image.size_bytes, Run.priority, Run.failures, Image.stated_side)
    .add_columns(select(StoredResult.fingerprint).where(CURRENT_RESULT).scalar_subquery())
    .join(Run.image)
    .where(tasks.is_due(Run, bindparam("now")))
    .where(Run.priority.between(bindparam("highest"), bindparam("lowest")))
    .where(Run.id.not_in(bindparam("in_flight", expanding=True)))
    .order_by(Run.priority, Run.id)
)
_NEW = _DUE.where(Run.failures == 0).limit(bindparam("size"))
_AGAIN = _DUE.where(Run.failures > 0).limit(1)


def next_batch(
    session: Session, size: int, lowest: Priority, in_flight: Collection[int], highest: Priority = Priority.LIVE
) -> list[QueuedImage]:
    """The most urgent runs, all of one priority. One that has failed before goes alone, after the new ones."""
    connection = session.connection()
    values = {"now": now(), "highest": int(highest), "lowest": int(lowest), "in_flight": list(in_flight)}
    jobs = [QueuedImage(*row) for row in connection.execute(_NEW, values | {"size": size})]
    if not jobs or jobs[0].priority > highest:
        values |= {"lowest": jobs[0].priority - 1} if jobs else {}
        jobs = [QueuedImage(*row) for row in connection.execute(_AGAIN, values)] or jobs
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


_IS_OPEN_RUN = and_(Run.image_id == Image.id, Run.finished_at.is_(None))
_OF_PATIENTS = Image.patient_id.in_(bindparam("patients", expanding=True))
_OF_IMAGES = StoredResult.image_id.in_(bindparam("images", expanding=True))
_FINISH = (
    update(Run)
    .where(Run.id.in_(bindparam("runs", expanding=True)), Run.finished_at.is_(None))
    .values(state=State.DONE, error=None)
    .returning(Run.id, Run.image_id, Run.priority)
)
_SUPERSEDE = (
    update(StoredResult)
    .where(_OF_IMAGES, IS_CURRENT)
    .returning(StoredResult.id, StoredResult.image_id, StoredResult.side)
)
_DROP_BULK = (
    update(Detail)
    .where(Detail.result_id.in_(bindparam("results", expanding=True)))
    .values(signature=None, preview=None)
)
_ADD_RESULT, _ADD_DETAIL, _ADD_LESION = insert(StoredResult), insert(Detail), insert(Lesion)
_CURRENT = select(StoredResult).where(_OF_IMAGES, IS_CURRENT).options(joinedload(StoredResult.image, innerjoin=True))
_NEXT_PRIORITY = (
    select(Image.patient_id, func.min(select(Run.priority).where(_IS_OPEN_RUN, Run.error.is_(None)).scalar_subquery()))
    .where(_OF_PATIENTS)
    .group_by(Image.patient_id)
)


def record(session: Session, results: Mapping[int, NewResult]) -> list[StoredResult]:
    """Stores each run's result, and queues whatever follows. Those of runs that are no longer wanted are left out."""
    connection = session.connection()
    finished = sorted(connection.execute(_FINISH, {"runs": list(results), "finished_at": now()}).all())
    if not finished:
        return []
    new = {image_id: results[run_id] for run_id, image_id, _ in finished}
    priorities = {image_id: Priority(priority) for _, image_id, priority in finished}
    old = connection.execute(_SUPERSEDE, {"images": list(new), "superseded_at": now()}).all()
    connection.execute(_DROP_BULK, {"results": [each.id for each in old]})
    stored = _insert(session, new)
    worklist.check_filings(session, stored)
    _mark_eyes(
        session, [each for each in stored if each.image.patient_id], {o.image_id: o.side for o in old}, priorities
    )
    reports.queue_all(session, {each: priorities[each.image_id] for each in stored if each.image.wants_report})
    return stored


def _insert(session: Session, of_image: Mapping[int, NewResult]) -> list[StoredResult]:
    connection = session.connection()
    connection.execute(_ADD_RESULT, [new.columns | {"image_id": image_id} for image_id, new in of_image.items()])
    stored = sorted(session.scalars(_CURRENT, {"images": list(of_image)}), key=lambda each: each.id)
    keyed = [({"result_id": each.id}, of_image[each.image_id]) for each in stored]
    connection.execute(_ADD_DETAIL, [new.detail | key for key, new in keyed])
    if lesions := [lesion | key for key, new in keyed for lesion in new.lesions]:
        connection.execute(_ADD_LESION, lesions)
    return stored


def _mark_eyes(
    session: Session,
    results: Sequence[StoredResult],
    old_sides: Mapping[int, str | None],
    priorities: Mapping[int, Priority],
) -> None:
    _pull_forward(session, results, priorities)
    patients = {"patients": list({each.image.patient_id for each in results})}
    upcoming = dict(session.connection().execute(_NEXT_PRIORITY, patients).all())
    changes = []
    for result in results:
        image, priority = result.image, priorities[result.image_id]
        sides = [side or image.stated_side for side in (result.side, old_sides.get(image.id, result.side))]
        first = upcoming[image.patient_id]
        more_to_come = priority is not Priority.LIVE and first is not None and first <= min(priority, Priority.BACKLOG)
        changes.append(eyes.ResultChange(image, sides, more_to_come))
    eyes.results_changed(session, changes)


def _behind(fingerprint: str | BindParameter[str]) -> Select[int]:
    """The images that this pipeline has yet to analyse."""
    is_behind = or_(StoredResult.id.is_(None), StoredResult.fingerprint != fingerprint)
    return select(Image.id).outerjoin(StoredResult, CURRENT_RESULT).where(Image.skip_reason.is_(None), is_behind)


_LAST_PRIORITY = (
    _behind(bindparam("fingerprint"))
    .with_only_columns(
        Image.patient_id,
        func.max(func.coalesce(select(Run.priority).where(_IS_OPEN_RUN).scalar_subquery(), int(Priority.NIGHTLY))),
    )
    .where(_OF_PATIENTS)
    .group_by(Image.patient_id)
)


def _pull_forward(session: Session, results: Sequence[StoredResult], priorities: Mapping[int, Priority]) -> None:
    """No change is computed across two fingerprints, so a patient who is begun is finished, even by day."""
    for fingerprint in {each.fingerprint for each in results}:
        own = [each for each in results if each.fingerprint == fingerprint]
        values = {"fingerprint": fingerprint, "patients": list({each.image.patient_id for each in own})}
        last = dict(session.connection().execute(_LAST_PRIORITY, values).all())
        live = {(each.image.patient_id, each.side) for each in own if priorities[each.image_id] is Priority.LIVE}
        for patient, side in live:
            if side and last.get(patient, Priority.LIVE) > Priority.PRIOR:
                same_eye = Image.patient_id == patient, or_(eyes.FILED_SIDE.is_(None), eyes.FILED_SIDE.in_([side]))
                queue(session, _behind(fingerprint).where(*same_eye), Priority.PRIOR)
        if begun := [patient for patient, priority in last.items() if priority > Priority.BACKLOG]:
            queue(session, _behind(fingerprint).where(Image.patient_id.in_(begun)), Priority.BACKLOG)
