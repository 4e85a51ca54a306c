"""Patients and the worklist, as the pages show them and the API returns them."""

from dataclasses import dataclass
from datetime import date
from typing import Generic, TypeVar

from fastapi import Request

from daemon.trends.trend import slope_interval
from daemon.web.backend import Backend
from db import models, search
from db.search import Concern
from db.terms import Change

Item = TypeVar("Item")


@dataclass(frozen=True)
class Page(Generic[Item]):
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


@dataclass(frozen=True)
class PatientSummary(PatientIdentity):
    eyes: dict[str, EyeSummary]


@dataclass(frozen=True)
class FlaggedEye(EyeSummary):
    eye: str
    patient: PatientIdentity


def person(patient: models.Patient) -> PatientIdentity:
    return PatientIdentity(patient.id, patient.identifier, patient.issuer or None, patient.name, patient.birth_date)


def with_eyes(patient: models.Patient, eyes: list[models.EyeHistory]) -> PatientSummary:
    return PatientSummary(**vars(person(patient)), eyes={eye.side: _summary(eye) for eye in eyes})


def patients(backend: Backend, request: Request, typed: str, offset: int, limit: int) -> Page[PatientSummary]:
    typed = "".join(letter if letter.isprintable() else " " for letter in typed).strip()
    with backend.database.read() as session:
        found = search.patients(session, typed, offset, limit + 1)
        eyes = search.eyes_by_patient(session, [patient.id for patient in found])
        listed = _page([with_eyes(patient, eyes[patient.id]) for patient in found], offset, limit)
    backend.record_list(request, "search" if typed else "list", (patient.id for patient in listed.items))
    return listed


def worklist(backend: Backend, request: Request, concern: Concern | None, offset: int, limit: int) -> Page[FlaggedEye]:
    with backend.database.read() as session:
        eyes = search.worklist(session, concern, offset, limit + 1)
        flagged = [FlaggedEye(**vars(_summary(eye)), eye=eye.side, patient=person(eye.patient)) for eye in eyes]
    listed = _page(flagged, offset, limit)
    backend.record_list(request, "worklist", (eye.patient.id for eye in listed.items))
    return listed


def _summary(eye: models.EyeHistory) -> EyeSummary:
    angle = eye.latest_on, eye.latest_angle_deg, eye.change, eye.change_deg, eye.slope_deg_per_year
    return EyeSummary(eye.visit_count, eye.last_visit_on, *angle, slope_interval(eye), eye.suspected, eye.mismatch)


def _page(one_too_many: list[Item], offset: int, limit: int) -> Page[Item]:
    return Page(one_too_many[:limit], offset + limit if len(one_too_many) > limit else None)
