"""Recording an object that has arrived. Receipt waits for this, so the statements are built once."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from datetime import date, datetime
from typing import Any

from sqlalchemy import Connection, Insert, bindparam, insert, null, select, update
from sqlalchemy.orm import Session

from db import audit
from db.models import IS_CURRENT, Image, Output, Patient, Run, StoredResult, Study
from db.names import searchable
from db.patients import survivor
from db.queues import priors, reports
from db.terms import Action, Origin, Priority

PRIORITIES = {Origin.PUSHED: Priority.LIVE, Origin.FETCHED: Priority.PRIOR, Origin.IMPORTED: Priority.BACKLOG}


@dataclass(frozen=True)
class Person:
    identifier: str
    issuer: str
    name: str | None
    birth_date: date | None


@dataclass(frozen=True)
class NewImage:
    """The columns of `Image` that a file supplies."""

    sha256: str
    size_bytes: int
    sop_class_uid: str
    sop_instance_uid: str
    origin: Origin
    sender: str | None
    wants_report: bool
    series_uid: str = ""
    acquired_at: datetime | None = None
    acquired_on: date | None = None
    stated_side: str | None = None
    device: str | None = None
    skip_reason: str | None = None

    @property
    def priority(self) -> Priority:
        """A missed study that is fetched for its report is as urgent as if it had been pushed."""
        return Priority.LIVE if self.origin is Origin.FETCHED and self.wants_report else PRIORITIES[self.origin]


@dataclass(frozen=True)
class Filing:
    """Whose an image is."""

    person: Person | None = None
    study_uid: str = ""
    accession_number: str | None = None
    wants_priors: bool = False


@dataclass(frozen=True)
class Receipt:
    image_id: int | None  # None: one of our own outputs, which is stored already
    is_new: bool
    uid_conflict: bool = False


_SAME_UID = select(Image.id).where(Image.sop_instance_uid == bindparam("uid"))
_DIGESTS = _SAME_UID.with_only_columns(Image.sha256).union_all(
    select(null()).where(Output.sop_instance_uid == bindparam("uid"))
)
_SAME_CONTENT = select(Image.id, Image.patient_id).where(Image.sha256 == bindparam("sha256"))
_STUDY = select(Study.id).where(Study.uid == bindparam("uid"))
_PATIENT = select(Patient.id, Patient.merged_into_id, Patient.name).where(
    Patient.identifier == bindparam("identifier"), Patient.issuer == bindparam("issuer")
)
_ADD_IMAGE, _ADD_RUN, _ADD_STUDY, _ADD_PATIENT = map(insert, (Image, Run, Study, Patient))


def digests(session: Session, sop_instance_uid: str) -> Sequence[str | None]:
    """Of what is stored under this UID. None stands for one of our own outputs."""
    return session.connection().scalars(_DIGESTS, {"uid": sop_instance_uid}).all()


def receive(session: Session, image: NewImage, filing: Filing, actor: str) -> Receipt:
    """Adds the image with its pending run, unless the same content is stored already."""
    connection = session.connection()
    if known := connection.execute(_SAME_CONTENT, {"sha256": image.sha256}).first():
        if image.origin is not Origin.IMPORTED:
            audit.record(session, actor, Action.RECEIVE, f"image {known.id} again", known.patient_id)
        if image.wants_report:
            _report_after_all(session, known.id, image.priority)
        return Receipt(known.id, is_new=False)

    twins = connection.scalars(_SAME_UID, {"uid": image.sop_instance_uid}).all() if image.sop_instance_uid else []
    if twins:
        connection.execute(update(Image).where(Image.id.in_(twins)).values(uid_conflict=True))
    patient_id = _patient_id(session, filing.person, image.origin) if filing.person else None
    study_id = _study_id(connection, filing)
    if patient_id and filing.wants_priors:
        priors.want(session, patient_id, study_id)
    row = vars(image) | {
        "patient_id": patient_id,
        "study_id": study_id,
        "uid_conflict": bool(twins),
    }
    image_id = _add(connection, _ADD_IMAGE, row)
    if image.skip_reason is None:
        connection.execute(_ADD_RUN, {"image_id": image_id, "priority": image.priority})
    audit.record(session, actor, Action.RECEIVE, f"image {image_id}", patient_id)
    return Receipt(image_id, is_new=True, uid_conflict=bool(twins))


def _add(connection: Connection, statement: Insert, row: Mapping[str, Any]) -> int:
    key = connection.execute(statement, row).inserted_primary_key
    assert key is not None
    return int(key[0])


def _study_id(connection: Connection, filing: Filing) -> int | None:
    if not filing.study_uid:
        return None
    row = {"uid": filing.study_uid, "accession_number": filing.accession_number}
    return connection.scalar(_STUDY, row) or _add(connection, _ADD_STUDY, row)


def _patient_id(session: Session, person: Person, origin: Origin) -> int:
    connection = session.connection()
    row = asdict(person) | {"search_name": searchable(person.name, person.identifier)}
    known = connection.execute(_PATIENT, row).first()
    if known is None:
        return _add(connection, _ADD_PATIENT, row)
    if person.name not in (None, known.name) and (origin is Origin.PUSHED or not known.name):  # names change
        connection.execute(update(Patient).where(Patient.id == known.id), {k: v for k, v in row.items() if v})
    return survivor(session, session.get_one(Patient, known.id)).id if known.merged_into_id else int(known.id)


def _report_after_all(session: Session, image_id: int, priority: Priority) -> None:
    """An image that was stored in silence, by `import` say, has now been sent by someone who expects a report."""
    image = session.get_one(Image, image_id)
    if image.wants_report or image.skip_reason:
        return
    image.wants_report = True
    result = session.scalar(select(StoredResult).where(StoredResult.image_id == image_id, IS_CURRENT))
    run = session.scalar(select(Run).where(Run.image_id == image_id, Run.finished_at.is_(None)))
    if run:
        run.priority = min(run.priority, priority)
    elif result:
        reports.queue(session, result.id, priority)
