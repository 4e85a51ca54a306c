"""Reads what a study's reports should say now: one part for each person whose photos it holds, or held."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import count

from sqlalchemy import select
from sqlalchemy.orm import Session

from daemon.analysis.rows import to_analysis
from daemon.dicom import picture
from daemon.dicom.header import OPHTHALMIC_CLASSES
from daemon.dicom.parsing import text
from daemon.reports import wording
from daemon.reports.addressees import addressee_of, former_addressee, load_header, named_patient
from daemon.reports.objects import EyeReport, Reference, Removal, RemovedPhoto, ReportedPhoto, StudyReport, derived_uid
from daemon.runtime.store import Store
from daemon.trends.trend import TrendVisit, read_trend
from db import decisions
from db.models import CURRENT_RESULT, EyeHistory, Image, Output, StoredResult, Study, VisitPhoto
from db.queues import reports
from db.terms import Act, Change
from pipeline.terms import Eye, Kind, Status


@dataclass(frozen=True)
class Part:
    key: str  # the same in all its versions
    patient_id: int | None  # whose ID it bears
    filed_under: int | None  # differs where that ID was merged, or is in doubt
    report: StudyReport
    written: list[Output]  # oldest first


def reference_to(image: Image) -> Reference:
    series_uid = image.series_uid or derived_uid(image.sop_instance_uid, "series")
    return Reference(image.study.uid if image.study else "", series_uid, image.sop_class_uid, image.sop_instance_uid)


def read_parts(session: Session, store: Store, study_id: int, only_image: int | None = None) -> list[Part]:
    """With `only_image`, a part holds that photo at most, and no verdict."""
    study = session.get_one(Study, study_id)
    written: dict[str, list[Output]] = defaultdict(list)
    for output in reports.written(session, study_id):
        written[output.statement["part"]].append(output)
    query = select(Image, StoredResult).outerjoin(StoredResult, CURRENT_RESULT).order_by(Image.id)
    rows = session.execute(query.where(Image.study_id == study_id, Image.skip_reason.is_(None))).all()
    images, results = [image for image, _ in rows], {image.id: result for image, result in rows}
    numbers = _numbers(images, [output for outputs in written.values() for output in outputs])
    groups = _by_person([image for image in images if not image.withdrawn])

    parts = []
    for key in dict.fromkeys([*groups, *written]):
        members, outputs = groups.get(key, []), written[key]
        reported = {int(image_id) for output in outputs for image_id in output.statement["photos"]}
        analysed = [result for image in members if (result := results[image.id])]
        listed = [result for result in analysed if result.image_id in reported or _is_of_retina(store, result)]
        if not reported and all(_is_unrecognised(store, result) for result in listed):
            continue
        photos = [
            _photo(session, store, result, numbers[result.image_id])
            for result in listed
            if only_image in (None, result.image_id)
        ]
        gone = reported - {image.id for image in members}
        removed = [RemovedPhoto(each, numbers[each], _removal(session.get(Image, each))) for each in sorted(gone)]
        if members:
            addressee, in_header = addressee_of(members[0])
            patient = named_patient(members[0])
            patient_id, filed_under = patient.id if patient else None, members[0].patient_id
        else:
            addressee, in_header = former_addressee(session, outputs[-1]), False
            patient_id, filed_under = outputs[-1].patient_id, None
        header_file = next((store.image_path(image.sha256) for image in members or images), None)
        eyes = _eyes(session, study, members[0]) if photos and only_image is None else []
        report = StudyReport(
            study.uid, study.accession_number or "", addressee, header_file, in_header, photos, removed, eyes
        )
        parts.append(Part(key, patient_id, filed_under, report, outputs))
    return parts


def _by_person(images: Sequence[Image]) -> dict[str, list[Image]]:
    """Keyed by the patient whose ID the report bears, since that is what the PACS files it under."""
    people = defaultdict(list)
    for image in sorted(images, key=lambda image: image.patient_id is None):
        people[image.patient_id or addressee_of(image)[0]].append(image)
    groups: dict[str, list[Image]] = {}
    for members in people.values():
        patient = named_patient(members[0])
        key = str(patient.id if patient else 0)
        groups[f"{key}/{members[0].id}" if key in groups else key] = members  # two people under one ID
    return groups


def _numbers(images: Sequence[Image], outputs: Collection[Output]) -> dict[int, int]:
    """In order of arrival. One that was given stays."""
    stated = {int(each): facts.get("number") for out in outputs for each, facts in out.statement["photos"].items()}
    numbers = {image_id: number for image_id, number in stated.items() if number}
    taken = set(numbers.values())
    unnumbered = sorted({*stated, *(image.id for image in images)} - set(numbers))
    return numbers | dict(zip(unnumbered, (number for number in count(1) if number not in taken), strict=False))


def _removal(image: Image | None) -> Removal:
    if image is None:
        return Removal.ERASED
    return Removal.WITHDRAWN if image.withdrawn and not image.replaced_by_id else Removal.REFILED


def _is_of_retina(store: Store, result: StoredResult) -> bool:
    """By the picture, or else by the header's word."""
    image = result.image
    if not image.sop_instance_uid or result.status in (Status.MEASURED, Status.UNGRADABLE):
        return bool(image.sop_instance_uid)
    header = load_header(store.image_path(image.sha256))
    is_ophthalmic = image.sop_class_uid in OPHTHALMIC_CLASSES or text(header, "Modality") == "OP"
    return is_ophthalmic and picture.stated_mode(header, coloured=False) is not picture.OUTER_EYE


def _is_unrecognised(store: Store, result: StoredResult) -> bool:
    """It looks like no retina, and its header does not say why, as an infrared one's does.

    Beside photos of a retina that is a bad shot, which the photographer should hear of. Alone, it gets no report.
    """
    if result.status != Status.UNSUPPORTED:
        return False
    mode = picture.stated_mode(load_header(store.image_path(result.image.sha256)), coloured=False)
    return mode is None or mode.kind is not Kind.OTHER


def _photo(session: Session, store: Store, result: StoredResult, number: int) -> ReportedPhoto:
    image = result.image
    role = session.scalar(select(VisitPhoto).where(VisitPhoto.result_id == result.id))
    side = result.side or image.stated_side
    missing = wording.NO_PATIENT if image.patient_id is None else None if side else wording.NO_SIDE
    traces = decisions.standing(session, image.id, Act.TRACE) if result.corrected else ()
    return ReportedPhoto(
        image.id,
        number,
        reference_to(image),
        store.image_path(image.sha256),
        result.fingerprint,
        to_analysis(result),
        side,
        image.acquired_on,
        image.wants_report,
        misfiled=role.misfiled if role else None,
        unfiled=image.identity_doubt or missing,
        raised=bool(role and role.raised),
        unrecognised=_is_unrecognised(store, result),
        correction_id=traces[-1].id if traces else None,
    )


def _eyes(session: Session, study: Study, member: Image) -> list[EyeReport]:
    """An eye that is being worked out again has no verdict yet."""
    if member.patient is None:
        return []
    trends = read_trend(session, member.patient).eyes
    outdated = select(EyeHistory.side).where(EyeHistory.patient_id == member.patient_id, EyeHistory.outdated)
    eyes = []
    for side in sorted(set(trends) - set(session.scalars(outdated)), key=lambda side: side != Eye.RIGHT):
        earlier: list[TrendVisit] = []
        for visit in trends[side].visits:
            if visit.change is Change.BASELINE:
                earlier = []
            if visit.study_uid == study.uid:
                eye = EyeReport(side, visit)
                if earlier and visit.change is not Change.NOT_COMPARABLE:
                    prior = reference_to(session.get_one(Image, earlier[-1].image_id))
                    eye = replace(eye, earlier=earlier, prior_image=prior)
                eyes.append(eye)
                break
            if visit.change is not Change.NOT_COMPARABLE:
                earlier.append(visit)
    return eyes
