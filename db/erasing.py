"""Which rows an erasure takes, and taking them. `daemon.review.erase` sees to the files."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from sqlalchemy import delete, exists, or_, select, update
from sqlalchemy.orm import Session

from db import corrections, erasures, filing, identity
from db.history import eyes
from db.models import Decision, Image, Output, Patient, Report, Study
from db.models.archive import Rejection
from db.models.fetches import Fetch
from db.persons import conflict
from db.queues import reports
from db.terms import Act


@dataclass(frozen=True)
class ErasedRows:
    images: Sequence[Image]
    own_records: Sequence[Patient] = ()
    mistyped: Sequence[Patient] = ()  # they bear this person's name, and an ID that may be someone else's
    outliving: Sequence[Image] = ()  # other patients' images that bear, or bore, one of those IDs

    @property
    def records(self) -> list[Patient]:
        return [*self.own_records, *self.mistyped]

    @property
    def record_ids(self) -> set[int]:
        return {record.id for record in self.records}


@dataclass(frozen=True)
class Gone:
    hashes: list[str]
    outputs: list[str]  # file names


def extent(session: Session, patient: Patient, unfiled: Collection[int]) -> ErasedRows:
    """The patient's images, those that wait under one of their IDs, and the `unfiled` ones that were found theirs."""
    records = corrections.records(session, patient)
    ids = [record.id for record in records]
    bears_id, is_nobodys = Image.claimed_patient_id.in_(ids), Image.patient_id.is_(None)
    theirs = or_(Image.patient_id == patient.id, bears_id & is_nobodys, Image.id.in_(unfiled))
    images = _with_earlier_files(session, session.scalars(select(Image).where(theirs)).all())
    touched = or_(bears_id, Image.id.in_({image.replaced_by_id for image in images}))
    outliving = [image for image in session.scalars(select(Image).where(touched)) if image not in images]
    return ErasedRows(images, records, _mistyped(session, records, images), outliving)


def extent_of_image(session: Session, image: Image) -> ErasedRows:
    return ErasedRows(_with_earlier_files(session, [image]))


def has_row(session: Session, file_name: str) -> bool:
    """For the few files that had none a moment ago. An output's would go with its patient."""
    return bool(session.scalar(select(exists().where(Image.sha256 == file_name))))


def erase(session: Session, extent: ErasedRows, actor: str) -> Gone:
    image_ids, record_ids = [image.id for image in extent.images], extent.record_ids
    studies = {each for image in extent.images for each in (image.study_id, image.claimed_study_id)}
    studies.update(
        session.scalars(select(Report.study_id).join(Report.outputs).where(Output.patient_id.in_(record_ids)))
    )
    outputs = reports.forget(session, record_ids, image_ids)
    left = set()
    for image in extent.images:
        if not image.replaced_by_id:
            filing.hand_over_settlements(session, image, actor)
        if not image.withdrawn and image.patient_id not in record_ids:
            filing.forget_changes_since(session, image.patient_id, image.stated_side, image.acquired_on)
        left |= {image.patient_id, image.claimed_patient_id}
    for image in extent.outliving:
        _take_over(session, image, record_ids)
    _remember(session, extent, [uid for _, uid in outputs])
    gone = Gone([image.sha256 for image in extent.images], [name for name, _ in outputs])
    uids = {image.sop_instance_uid for image in extent.images if image.uid_conflict}
    names = [(image.claimed_patient_id, image.claimed_name) for image in extent.images if extent.records]

    session.flush()
    erased = {image.sop_instance_uid for image in extent.images if not image.replaced_by_id}
    session.execute(delete(Rejection).where(Rejection.sop_instance_uid.in_(erased)))
    session.execute(delete(Image).where(Image.id.in_(image_ids)))
    for record in extent.own_records:
        session.execute(delete(Fetch).where(Fetch.identifier == record.identifier))
    session.execute(delete(Patient).where(Patient.id.in_(record_ids)))
    _delete_empty(session, studies)
    _clear_conflicts(session, uids)
    for record_id, name in names:
        if record_id and record_id not in record_ids and (other := session.get(Patient, record_id)):
            identity.disown(session, other, name)
    for patient_id in session.scalars(select(Patient.id).where(Patient.id.in_(left))).all():
        eyes.mark_patient_outdated(session, patient_id)
        filing.review_doubts(session, patient_id)
    return gone


def _with_earlier_files(session: Session, images: Sequence[Image]) -> list[Image]:
    earlier = select(Image).where(Image.replaced_by_id.is_not(None), Image.replaced_by_id.in_([i.id for i in images]))
    return list(dict.fromkeys([*images, *session.scalars(earlier)]))


def _mistyped(session: Session, records: Sequence[Patient], images: Sequence[Image]) -> list[Patient]:
    """Records that hold nothing but this person's name, because a photo of theirs once came under a wrong ID."""
    others = {image.claimed_patient_id for image in images} - {record.id for record in records}
    staying = Image.id.not_in([image.id for image in images])
    in_use = exists().where(or_(Image.patient_id == Patient.id, Image.claimed_patient_id == Patient.id), staying)
    found = session.scalars(select(Patient).where(Patient.id.in_(others), ~in_use, Patient.merged_into_id.is_(None)))
    own = [identity.of_record(record) for record in records if record.name]
    return [
        record
        for record in found.all()
        if any(not conflict(each, identity.of_record(record)) for each in own)
        and len(corrections.records(session, record)) == 1
    ]


def _take_over(session: Session, image: Image, record_ids: Collection[int]) -> None:
    """Its file has been written anew, under the patient whose it is."""
    if image.claimed_patient_id not in record_ids or (patient := image.patient) is None:
        return
    image.claimed_patient_id, image.claimed_name = patient.id, patient.name
    image.claimed_birth_date, image.claimed_sex = patient.birth_date, patient.sex
    if image.study:
        image.study.accession_number = None
    session.execute(delete(Decision).where(Decision.image_id == image.id, Decision.kind == Act.IDENTITY))
    notes = update(Decision).where(Decision.image_id == image.id, Decision.kind.in_((Act.MOVE, Act.WITHDRAW)))
    session.execute(notes.values(note=None))  # they tend to say whose it was not


def _remember(session: Session, extent: ErasedRows, output_uids: Sequence[str]) -> None:
    going = {image.id for image in extent.images}
    digests = [erasures.of_patient(record.identifier, record.issuer) for record in extent.own_records]
    digests += map(erasures.of_output, output_uids)
    for image in extent.images:
        if image.replaced_by_id and image.replaced_by_id not in going:
            digests.append(erasures.of_file(image.sha256))
        elif image.sop_instance_uid:
            digests.append(erasures.of_image(image.sop_instance_uid))
    erasures.record(session, digests)


def _delete_empty(session: Session, study_ids: Collection[int | None]) -> None:
    """One whose report has to be retracted stays."""
    reported = exists().where(Report.study_id == Study.id, Output.report_id == Report.id)
    in_use = exists().where(Image.study_id == Study.id) | reported
    session.connection().execute(delete(Study).where(Study.id.in_(study_ids), ~in_use))


def _clear_conflicts(session: Session, sop_instance_uids: Collection[str]) -> None:
    for uid in sop_instance_uids:
        others = session.scalars(select(Image).where(Image.sop_instance_uid == uid, Image.uid_conflict)).all()
        if len(others) == 1:
            others[0].uid_conflict = False
