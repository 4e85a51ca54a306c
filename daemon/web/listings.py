"""Patients and the worklist, as the pages show them and the API returns them."""

from dataclasses import dataclass
from datetime import date, datetime

from fastapi import Request

from daemon.trends.trend import slope_interval
from daemon.web.backend import Backend
from db import models, search, worklist
from db.history import pictures
from db.terms import Age, Change, Concern


@dataclass(frozen=True)
class Page[Item]:
    """`next_offset` is null on the last page."""

    items: list[Item]
    next_offset: int | None


@dataclass(frozen=True)
class PatientIdentity:
    """`id` is for this site's addresses; `patient_id` and `name` are as in DICOM."""

    id: int
    patient_id: str
    issuer: str | None
    name: str | None
    birth_date: date | None


@dataclass(frozen=True)
class EyeSummary:
    """The angle and its change from the baseline are those of the latest comparable visit, on `angle_on`."""

    visit_count: int
    last_visit_on: date | None
    angle_on: date | None
    angle_deg: float | None
    change: Change | None
    change_deg: float | None
    slope_deg_per_year: float | None
    slope_interval: tuple[float, float] | None
    suspected: bool | None
    mismatch: bool
    attention: str | None
    grade: int | None
    maculopathy: bool | None


@dataclass(frozen=True)
class PatientSummary(PatientIdentity):
    eyes: dict[str, EyeSummary]


@dataclass(frozen=True)
class WorklistEntry(EyeSummary):
    """With the summary of its eye, which is empty for a photo that is filed under none."""

    eye: str | None
    patient: PatientIdentity | None
    id: int
    concern: Concern
    ranks_as: Concern  # a photo that cannot be filed may be urgent too
    reason: str
    image_id: int
    has_picture: bool
    claimed_patient_id: str | None
    taken_on: date | None
    raised_at: datetime
    age: str
    lapsed: bool


def person(patient: models.Patient) -> PatientIdentity:
    return PatientIdentity(patient.id, patient.identifier, patient.issuer or None, patient.name, patient.birth_date)


def with_eyes(patient: models.Patient, eyes: list[models.EyeHistory]) -> PatientSummary:
    return PatientSummary(**vars(person(patient)), eyes={eye.side: _summary(eye) for eye in eyes})


def patients(backend: Backend, request: Request, typed: str, offset: int, limit: int) -> Page[PatientSummary]:
    typed = "".join(letter if letter.isprintable() or letter in "\u200c\u200d" else " " for letter in typed).strip()
    with backend.database.read() as session:
        found = search.patients(session, typed, offset, limit + 1)
        eyes = search.eyes_by_patient(session, [patient.id for patient in found])
        listed = _page([with_eyes(patient, eyes[patient.id]) for patient in found], offset, limit)
    backend.record(request, "search" if typed else "list", *(patient.id for patient in listed.items))
    return listed


def waiting(
    backend: Backend, request: Request, wanted: worklist.Filter, offset: int, limit: int
) -> Page[WorklistEntry]:
    with backend.database.read() as session:
        items = worklist.items(session, wanted, offset, limit + 1)
        eyes = search.eyes_by_patient(session, [item.image.patient_id for item in items if item.image.patient_id])
        pictured = pictures.with_preview(session, [item.image_id for item in items])
        entries = [_entry(item, eyes.get(item.image.patient_id or 0, []), item.image_id in pictured) for item in items]
    backend.record(request, "worklist", *(pictures.whose(item.image) for item in items[:limit]))
    return _page(entries, offset, limit)


def _entry(item: models.WorkItem, eyes: list[models.EyeHistory], has_picture: bool) -> WorklistEntry:
    image = item.image
    unfiled = models.EyeHistory(visit_count=0, mismatch=False)
    claimed = None if image.patient else image.claimed_patient
    return WorklistEntry(
        **vars(_summary(next((eye for eye in eyes if eye.side == item.side), unfiled))),
        eye=item.side,
        patient=person(image.patient) if image.patient else None,
        id=item.id,
        concern=item.concern,
        ranks_as=list(Concern)[item.rank],
        reason=item.reason,
        image_id=image.id,
        has_picture=has_picture,
        claimed_patient_id=claimed.identifier if claimed else None,
        taken_on=item.taken_on,
        raised_at=item.raised_at,
        age=Age(item.age).name.lower(),
        lapsed=item.lapsed,
    )


def _summary(eye: models.EyeHistory) -> EyeSummary:
    angle = eye.latest_on, eye.latest_angle_deg, eye.change, eye.change_deg, eye.slope_deg_per_year, slope_interval(eye)
    findings = eye.suspected, eye.mismatch, eye.attention, eye.grade, eye.maculopathy
    return EyeSummary(eye.visit_count, eye.last_visit_on, *angle, *findings)


def _page[Item](one_too_many: list[Item], offset: int, limit: int) -> Page[Item]:
    return Page(one_too_many[:limit], offset + limit if len(one_too_many) > limit else None)
