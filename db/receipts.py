"""Recording an object that has arrived. Receipt waits for this, so the statements are built once."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime
from typing import Any

from sqlalchemy import bindparam, insert, null, select, update
from sqlalchemy.orm import Session

from db import audit, broken_files, erasures, identity, rejections
from db.filing import study_id
from db.models import BrokenFile, Image, Output, Patient, Run
from db.models.archive import Erasure
from db.persons import Details
from db.queues import priors, reports
from db.results import current_result
from db.terms import Action, Origin, Priority

PRIORITIES = {Origin.PUSHED: Priority.LIVE, Origin.FETCHED: Priority.PRIOR, Origin.IMPORTED: Priority.BACKLOG}


@dataclass(frozen=True)
class Person:
    identifier: str
    issuer: str
    name: str | None
    birth_date: date | None
    sex: str | None = None

    @property
    def details(self) -> Details:
        return Details([self.name] if self.name else [], self.birth_date, self.sex)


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
    """Whose an image says it is."""

    person: Person | None = None
    study_uid: str = ""
    accession_number: str | None = None
    wants_priors: bool = False


@dataclass(frozen=True)
class Receipt:
    image_id: int | None  # None: not kept, as one of our own outputs or as something that was erased
    is_new: bool
    uid_conflict: bool = False
    is_correction: bool = False


_SAME_UID = select(Image.id).where(Image.sop_instance_uid == bindparam("uid"))
_DIGESTS = _SAME_UID.with_only_columns(Image.sha256).union_all(
    select(null()).where(Output.sop_instance_uid == bindparam("uid")),
    select(null()).where(Erasure.digest == bindparam("erased")),
)
_SAME_CONTENT = select(Image.id, Image.patient_id, Image.replaced_by_id).where(Image.sha256 == bindparam("sha256"))
_BROKEN = select(Image.id).join(BrokenFile).where(Image.sha256 == bindparam("sha256"))
_ADD_IMAGE, _ADD_RUN = insert(Image).returning(Image.id), insert(Run)


def digests(session: Session, sop_instance_uid: str) -> Sequence[str | None]:
    """Of what is stored under this UID. None stands for one of our own outputs, even an erased one."""
    names = {"uid": sop_instance_uid, "erased": erasures.of_output(sop_instance_uid)}
    return session.connection().scalars(_DIGESTS, names).all()


def is_stored(session: Session, sha256: str) -> bool:
    return session.connection().execute(_SAME_CONTENT, {"sha256": sha256}).first() is not None


def receive(session: Session, image: NewImage, filing: Filing, actor: str) -> Receipt:
    """Adds the image with its pending run, unless the same content is stored already."""
    connection = session.connection()
    if known := connection.execute(_SAME_CONTENT, {"sha256": image.sha256}).first():
        return receive_again(session, known.replaced_by_id or known.id, image, actor)

    twins = connection.scalars(_SAME_UID, {"uid": image.sop_instance_uid}).all() if image.sop_instance_uid else []
    if twins:
        conflicting = update(Image).where(Image.id.in_(twins), Image.replaced_by_id.is_(None))
        connection.execute(conflicting.values(uid_conflict=True))
    record = record_of(session, filing.person)
    row = vars(image) | claim(session, image, filing, record)
    patient_id = doubt = None
    if record and filing.person:
        patient_id, doubt = identity.judge(session, record, filing.person.details, is_news=is_news(image))
    if patient_id and filing.wants_priors:
        priors.want(session, patient_id, row["claimed_study_id"])
    row |= {"patient_id": patient_id, "identity_doubt": doubt, "study_id": row["claimed_study_id"]}
    image_id = connection.execute(_ADD_IMAGE, row | {"uid_conflict": bool(twins)}).scalar_one()
    detail = f"image {image_id}{', whose identity is in doubt' if doubt else ''}"
    audit.record(session, actor, Action.RECEIVE, detail, patient_id or row["claimed_patient_id"])
    if image.skip_reason is None:
        connection.execute(_ADD_RUN, {"image_id": image_id, "priority": image.priority})
        rejections.apply_earlier(session, image_id, image.sop_instance_uid)
    return Receipt(image_id, is_new=True, uid_conflict=bool(twins))


def receive_again(session: Session, image_id: int, copy: NewImage, actor: str) -> Receipt:
    image = session.get_one(Image, image_id)
    if copy.origin is not Origin.IMPORTED:
        whose = image.patient_id or image.claimed_patient_id
        audit.record(session, actor, Action.RECEIVE, f"image {image_id} again", whose)
    if copy.wants_report:
        report_after_all(session, image, copy.priority)
    note_mended(session, copy.sha256)
    return Receipt(image_id, is_new=False)


def is_news(image: NewImage) -> bool:
    """An archive holds the names that people used to have."""
    return image.origin is Origin.PUSHED and image.skip_reason is None


def record_of(session: Session, person: Person | None) -> Patient | None:
    if person is None:
        return None
    names = person.identifier, person.issuer
    return identity.find(session, *names) or identity.enrol(session, *names, person.details)


def claim(session: Session, image: NewImage, filing: Filing, record: Patient | None) -> dict[str, Any]:
    """The columns that say what the file says."""
    person = filing.person
    return {
        "claimed_patient_id": record and record.id,
        "claimed_name": person and person.name,
        "claimed_birth_date": person and person.birth_date,
        "claimed_sex": person and person.sex,
        "claimed_study_id": study_id(session, filing.study_uid, filing.accession_number) if filing.study_uid else None,
        "claimed_at": image.acquired_at,
        "claimed_on": image.acquired_on,
        "claimed_side": image.stated_side,
    }


def note_mended(session: Session, sha256: str) -> None:
    """The file of this name has just been written, or found sound."""
    if image_id := session.connection().scalar(_BROKEN, {"sha256": sha256}):
        broken_files.clear(session, "image", image_id)


def report_after_all(session: Session, image: Image, priority: Priority) -> None:
    """An image that was stored in silence, by `import` say, has now been sent by someone who expects a report."""
    if image.wants_report or image.skip_reason:
        return
    image.wants_report = True
    result = current_result(session, image.id)
    run = session.scalar(select(Run).where(Run.image_id == image.id, Run.finished_at.is_(None)))
    if run:
        run.priority = min(run.priority, priority)
    elif result:
        reports.queue(session, result.id, priority)
