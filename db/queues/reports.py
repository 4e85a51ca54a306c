"""The queue of reports to write: a photo's pictures at once, and its study's documents once that is quiet."""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime, timedelta
from itertools import takewhile

from sqlalchemy import (
    BindParameter,
    ColumnElement,
    Exists,
    ScalarSelect,
    Select,
    and_,
    bindparam,
    case,
    delete,
    exists,
    insert,
    or_,
    select,
    union,
    update,
)
from sqlalchemy.orm import Session, aliased, contains_eager

from db.clock import now
from db.models import Delivery, EyeHistory, Image, Output, Report, Run, StoredResult, Study
from db.queues import priors, tasks
from db.terms import Priority, State

PATIENCE = timedelta(minutes=2)
"""How long a live study's report waits for the patient's earlier images."""

_DOCUMENTS = ("sr", "pdf")
_IS_OPEN = Report.finished_at.is_(None)
_OF_STUDY = Report.result_id.is_(None)


_IN_STUDIES: BindParameter[int] = bindparam("studies", expanding=True)
_DROP_OF_IMAGES = delete(Report).where(
    _IS_OPEN,
    Report.result_id.in_(select(StoredResult.id).where(StoredResult.image_id.in_(bindparam("images", expanding=True)))),
)
_DRAWN = (
    select(StoredResult.image_id, Report.study_id)
    .join(Report, Report.result_id == StoredResult.id)
    .where(StoredResult.image_id.in_(bindparam("images", expanding=True)), ~_IS_OPEN)
)
_ADD = insert(Report)
_REPORTED = select(Study.id).where(
    Study.id.in_(_IN_STUDIES),
    exists().where(Image.study_id == Study.id, Image.wants_report) | exists().where(Report.study_id == Study.id),
)
_OPEN = select(Report).where(Report.study_id.in_(_IN_STUDIES), _OF_STUDY, _IS_OPEN)
_DROP = delete(Report).where(Report.id == bindparam("report"), Report.revision == bindparam("drafted"), _IS_OPEN)


def queue(session: Session, result_id: int, priority: Priority) -> None:
    """A photo has a new result."""
    queue_all(session, {session.get_one(StoredResult, result_id): priority})


def queue_all(session: Session, results: Mapping[StoredResult, Priority]) -> None:
    """A photo whose pictures were written needs no task of its own: its study's corrects them, if need be."""
    if not (images := [result.image_id for result in results if result.image.study_id]):
        return
    connection, rows, changes = session.connection(), [], []
    connection.execute(_DROP_OF_IMAGES, {"images": images})
    drawn = {(image_id, study_id) for image_id, study_id in connection.execute(_DRAWN, {"images": images})}
    for result, priority in results.items():
        if study_id := result.image.study_id:
            deadline = now() + PATIENCE if priority is Priority.LIVE else None
            changes.append((study_id, result.image.received_at, deadline))
            if deadline or (result.image_id, study_id) not in drawn:
                rows.append({"study_id": study_id, "result_id": result.id, "deadline": deadline})
    if rows:
        connection.execute(_ADD, rows)
    _open(session, changes)


def reconsider(session: Session, *study_ids: int) -> None:
    """A verdict, a filing or a person's decision may have changed what the studies' reports say."""
    if reported := session.scalars(_REPORTED, {"studies": study_ids}).all():
        _open(session, [(study_id, None, None) for study_id in reported])


def reconsider_image(session: Session, image: Image) -> None:
    """It was refiled or withdrawn. That concerns its study, and any in which it was reported before."""
    own = Report.result_id.in_(_results_of([image.id]))
    session.connection().execute(update(Report).where(own, _IS_OPEN).values(revision=Report.revision + 1))
    for study_id in _studies_of(session, [image.id]):
        reconsider(session, study_id)


def hurry(session: Session) -> None:
    """For a command that has stored all its images: their studies need not be waited on."""
    waiting = Report.state == State.PENDING, Report.deadline.is_(None), Report.quiet_since.is_not(None)
    session.connection().execute(update(Report).where(*waiting).values(quiet_since=None))


def _open(session: Session, changes: Sequence[tuple[int, datetime | None, datetime | None]]) -> None:
    """Takes each study with a photo's arrival and a deadline, where there are such.

    The quiet time runs from the last photo's arrival, or else from the first change, so that changes go together.
    """
    found = {each.study_id: each for each in session.scalars(_OPEN, {"studies": [study for study, *_ in changes]})}
    for study_id, arrival, deadline in changes:
        if report := found.get(study_id):
            report.revision += 1
            report.deadline = deadline or report.deadline
            report.quiet_since = max(filter(None, (report.quiet_since, arrival)), default=None)
            if report.state is State.SET_ASIDE:
                report.state, report.failures = State.PENDING, 0
        else:
            found[study_id] = Report(study_id=study_id, quiet_since=arrival or now(), deadline=deadline, revision=0)
            session.add(found[study_id])
    session.flush()


def _results_of(image_ids: Collection[int]) -> Select[int]:
    return select(StoredResult.id).where(StoredResult.image_id.in_(image_ids))


def _studies_of(session: Session, image_ids: Collection[int]) -> set[int]:
    filed = select(Image.study_id).where(Image.id.in_(image_ids))
    claimed = select(Image.claimed_study_id).where(or_(Image.id.in_(image_ids), Image.replaced_by_id.in_(image_ids)))
    reported = select(Report.study_id).where(Report.result_id.in_(_results_of(image_ids)))
    return set(filter(None, session.scalars(union(filed, claimed, reported))))


def _urgency(image: type[Image]) -> ScalarSelect[int]:
    """The priority of its pending run."""
    pending = select(case((Run.state == State.PENDING, Run.priority)))
    return pending.where(Run.image_id == image.id, Run.finished_at.is_(None)).correlate(image).scalar_subquery()


def _ready() -> Select[Report]:
    # States are compared indirectly, so that the planner starts from the study and not from a whole queue.
    member, sibling, other = aliased(Image), aliased(Image), aliased(Report)

    def has_member(*conditions: ColumnElement[bool]) -> Exists:
        return exists().where(member.study_id == Report.study_id, or_(*conditions)).correlate(Report)

    is_live = Report.deadline.is_not(None)
    lowest = case((is_live, int(Priority.PRIOR)), else_=int(Priority.BACKLOG))
    unfinished = or_(
        has_member(
            _urgency(member) == int(Priority.LIVE),
            exists().where(EyeHistory.patient_id == member.patient_id, EyeHistory.outdated).correlate(member),
        ),
        exists().where(
            other.study_id == Report.study_id,
            other.result_id.is_not(None),
            other.state.not_in((State.DONE, State.SET_ASIDE)),
        ),
    )
    history_is_coming = has_member(
        _urgency(member) <= lowest,
        exists().where(sibling.patient_id == member.patient_id, _urgency(sibling) <= lowest).correlate(member, Report),
        and_(is_live, priors.are_awaited(member.patient_id)),
    )
    study_is_ready = and_(
        or_(Report.quiet_since.is_(None), Report.quiet_since <= bindparam("quiet_since")),
        ~unfinished,
        or_(Report.deadline <= bindparam("now"), ~history_is_coming),
    )
    return select(Report).where(tasks.is_due(Report, bindparam("now")), or_(~_OF_STUDY, study_is_ready))


_READY = _ready()
_NEXT = _READY.with_only_columns(Report.id, Report.failures).where(
    Report.id.not_in(bindparam("in_flight", expanding=True))
)
_NEXT_LIVE = _NEXT.where(Report.deadline.is_not(None)).order_by(Report.deadline).limit(1)
_NEXT_OTHERS = _NEXT.order_by(Report.id).limit(bindparam("most"))
_ANY = select(exists().where(Report.state == State.PENDING))
_THIS = _READY.where(Report.id == bindparam("report"))


def next_ready(session: Session, in_flight: Collection[int], quiet: timedelta, most: int = 1) -> list[int]:
    """Photos', and those of studies which are analysed and whose history is as whole as it will get.

    A live one goes first and alone. One that has failed goes alone too.
    """
    connection = session.connection()
    if not connection.scalar(_ANY):
        return []
    values = {"now": now(), "quiet_since": now() - quiet, "in_flight": list(in_flight)}
    found = (
        connection.execute(_NEXT_LIVE, values).all() or connection.execute(_NEXT_OTHERS, values | {"most": most}).all()
    )
    return [each.id for each in takewhile(lambda each: not each.failures, found)] or [each.id for each in found[:1]]


def if_ready(session: Session, report_id: int, quiet: timedelta) -> Report | None:
    return session.scalar(_THIS, {"now": now(), "quiet_since": now() - quiet, "report": report_id})


def record(
    session: Session, report_id: int, revision: int, outputs: Sequence[Output], destinations: Collection[str]
) -> bool:
    """Queues the outputs for each destination. False if the report is no longer wanted, or has to be drafted again."""
    if not outputs:
        return bool(drop(session, {report_id: revision}))
    report = session.get(Report, report_id)
    if report is None or report.revision != revision or not tasks.finish(session, Report, report_id):
        return False
    for output in outputs:
        _hold_back_what_it_retracts(session, report.study_id, output)
        output.report_id = report_id
        output.deliveries = [Delivery(destination=destination) for destination in destinations]
        session.add(output)
    return True


def drop(session: Session, revisions: Mapping[int, int]) -> int:
    """The reports that had nothing new to say, unless they have changed since they were drafted."""
    drafts = [{"report": report_id, "drafted": revision} for report_id, revision in revisions.items()]
    return session.connection().execute(_DROP, drafts).rowcount if drafts else 0


def _hold_back_what_it_retracts(session: Session, study_id: int, new: Output) -> None:
    """What has not reached the PACS yet must not go there with a photo that is known to be someone else's."""
    gone = {key for key, photo in new.statement.get("photos", {}).items() if photo["status"] == "removed"}
    for old in written(session, study_id) if gone else ():
        part = new.statement["part"]
        is_alike = (old.kind in _DOCUMENTS) == (new.kind in _DOCUMENTS) and old.statement.get("part", part) == part
        shown = {key for key, photo in old.statement.get("photos", {}).items() if photo["status"] != "removed"}
        if is_alike and old.patient_id == new.patient_id and shown & gone:
            session.execute(delete(Delivery).where(Delivery.output_id == old.id, Delivery.state != State.DONE))


def written(session: Session, study_id: int) -> Sequence[Output]:
    """Oldest first."""
    query = select(Output).join(Output.report).where(Report.study_id == study_id)
    return session.scalars(query.options(contains_eager(Output.report)).order_by(Output.id)).all()


def waiting(session: Session, study_id: int) -> Report | None:
    """What is still to be written for the study; first one that has failed."""
    query = select(Report).where(Report.study_id == study_id, _IS_OPEN)
    return session.scalar(query.order_by(Report.error.is_(None)).limit(1))


def deliveries_of(session: Session, image: Image) -> list[Delivery]:
    """Of the newest object of each kind that speaks of this image."""
    outputs = written(session, image.study_id) if image.study_id else ()
    about = [each for each in outputs if str(image.id) in each.statement.get("photos", ())]
    about.sort(key=lambda each: each.statement["photos"][str(image.id)]["status"] != "removed")
    newest = {each.kind: each for each in about}
    return sorted((each for output in newest.values() for each in output.deliveries), key=lambda each: each.destination)


def forget(session: Session, patient_ids: Collection[int], image_ids: Collection[int]) -> list[tuple[str, str]]:
    """Call it before they are erased. Returns the file name and SOP Instance UID of each output that has to go.

    Another person's report that showed such an image keeps its row, emptied, so that a new version can replace it.
    """
    addressed = select(Report.study_id).join(Report.outputs).where(Output.patient_id.in_(patient_ids))
    keys, gone = set(map(str, image_ids)), []
    for study_id in _studies_of(session, image_ids) | set(session.scalars(addressed)):
        for output in written(session, study_id):
            photos = output.statement.get("photos", {})
            named = keys.intersection(photos)
            if output.patient_id in patient_ids or (named and output.statement.get("addressee", {}).get("unfiled")):
                session.execute(delete(Output).where(Output.id == output.id))
            elif any(photos[key]["status"] != "removed" for key in named):
                emptied = {key: {"number": photos[key].get("number"), "status": "erased"} for key in named}
                output.statement = output.statement | {"photos": photos | emptied, "eyes": {}}
                output.report.result_id, output.dropped = None, True
                session.execute(delete(Delivery).where(Delivery.output_id == output.id, Delivery.state != State.DONE))
            else:
                continue
            gone.append((output.file_name, output.sop_instance_uid))
        reconsider(session, study_id)
    return gone
