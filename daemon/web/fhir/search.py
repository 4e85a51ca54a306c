"""Finds a page of patients or of observations."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date

from fastapi import HTTPException
from sqlalchemy.orm import Session

from daemon.trends.trend import read_trend
from daemon.web.fhir.observations import observations
from daemon.web.fhir.parameters import Parameters, Token
from daemon.web.fhir.resources import Json, patient_resource, system_of
from db import patients
from db.models import Patient

PATIENT_PARAMETERS = {"_id": "token", "identifier": "token"}
OBSERVATION_PARAMETERS = {
    "patient": "reference",
    "subject": "reference",
    "code": "token",
    "component-code": "token",
    "combo-code": "token",
    "category": "token",
    "date": "date",
}
MOST_PATIENTS_READ = 100
"""For one page of a search that names no patient. The page may then be short, and still have a next."""


@dataclass(frozen=True)
class Matches:
    resources: list[Json]
    patient_ids: list[int]  # whose they are, or who was asked for
    total: int | None  # None where it would take reading everyone
    next_page: str | None


def find_patients(session: Session, asked: Parameters) -> Matches:
    named = _named(session, asked.tokens("_id"), asked.tokens("identifier"))
    first, count = asked.page[0], asked.count
    found = patients.from_id(session, first, count + 1) if named is None else [p for p in named if p.id >= first]
    shown = found[:count]
    return Matches(
        [patient_resource(each, patients.records_of(session, each.id)[1:]) for each in shown],
        [each.id for each in shown],
        None if named is None else len(named),
        f"{found[count].id}-0" if len(found) > count > 0 else None,
    )


def find_observations(session: Session, asked: Parameters) -> Matches:
    identifiers = asked.tokens("patient.identifier")
    for token in (token for either in identifiers for token in either):
        if len(holders := _with_identifier(session, token)) > 1:  # one chart of two people would look like one's
            choices = " or ".join(f"{system_of(issuer) or issuer}|ID" for issuer in holders.values())
            raise HTTPException(412, f"{len(holders)} patients have that identifier: write it as {choices}.")
    named = _named(session, asked.tokens("patient"), identifiers)
    order = asked.one("_sort", "-?date", "date or -date")
    if order and (named is None or len(named) > 1):
        raise HTTPException(400, "Only one patient's observations can be sorted.")
    is_wanted, (first, skipped), count = _filter(asked), asked.page, asked.count

    def of(patient: Patient) -> list[Json]:
        found = list(filter(is_wanted, observations(patient, read_trend(session, patient))))
        return (
            sorted(found, key=lambda each: each.get("effectiveDateTime", ""), reverse=True)
            if order == "-date"
            else found
        )

    if named is None:
        listed, total = patients.from_id(session, first, MOST_PATIENTS_READ + 1), None
    else:
        known = {each.id: of(each) for each in named}
        listed, total = [each for each in named if each.id >= first], sum(map(len, known.values()))
    page: list[Json] = []
    shown = [each.id for each in named or ()]
    for number, patient in enumerate(listed if count else ()):
        if number == MOST_PATIENTS_READ:
            return Matches(page, shown, total, f"{patient.id}-0")
        start, room = skipped if patient.id == first else 0, count - len(page)
        rest = (of(patient) if named is None else known[patient.id])[start:]
        page += rest[:room]
        shown += [patient.id] if rest[:room] else []
        if len(rest) > room:
            return Matches(page, shown, total, f"{patient.id}-{start + room}")
    return Matches(page, shown, total, None)


def by_reference(session: Session, reference: str) -> Patient | None:
    found = re.fullmatch(r"(?:(?:.*/)?Patient/)?([0-9]{1,9})", reference)
    return session.get(Patient, int(found[1])) if found else None


def _named(session: Session, references: list[list[Token]], identifiers: list[list[Token]]) -> list[Patient] | None:
    """None where the search names no patient. A merged record leads to the one that was kept."""
    groups = [{p for token in either for p in _with_identifier(session, token)} for either in identifiers]
    for either in references:
        found = (by_reference(session, token.value) for token in either)
        groups.append({patients.survivor(session, each) for each in found if each})
    return sorted(set.intersection(*groups), key=lambda each: each.id) if groups else None


def _with_identifier(session: Session, token: Token) -> dict[Patient, str]:
    if not token.value:
        raise HTTPException(400, "An identifier needs a value.")
    if not token.system:
        return patients.with_identifier(session, token.value, token.system)
    issuers = {token.system, token.system.removeprefix("urn:oid:")}
    return {p: issuer for issuer in issuers for p in patients.with_identifier(session, token.value, issuer)}


def _filter(asked: Parameters) -> Callable[[Json], bool]:
    on_day = asked.days("date")
    tokens = {name: asked.tokens(name) for name in ("code", "component-code", "combo-code", "category")}

    def is_wanted(observation: Json) -> bool:
        own, parts = [observation["code"]], [each["code"] for each in observation.get("component", ())]
        concepts: dict[str, Sequence[Json]] = {"code": own, "component-code": parts, "combo-code": own + parts}
        concepts["category"] = observation["category"]
        day = observation.get("effectiveDateTime")
        return on_day(day and date.fromisoformat(day)) and all(
            any(token.is_in(concepts[name]) for token in either) for name in tokens for either in tokens[name]
        )

    return is_wanted
