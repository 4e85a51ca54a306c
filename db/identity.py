"""Whose an image is, going by its header, and what a patient's record learns from it."""

from collections.abc import Sequence
from datetime import date
from typing import Any

from sqlalchemy import bindparam, exists, select
from sqlalchemy.orm import Session

from db import audit
from db.decisions import IS_STANDING
from db.models import Decision, Image, Patient
from db.names import searchable
from db.patients import survivor
from db.persons import Details, conflict, real_birth_date
from db.terms import Act, Action

DOUBT = "Its {} differ{} from the record under its patient ID, so it may be someone else's."
MOST_NAMES = 10
"""An ID that is used for tests, or for every emergency, would collect them without end."""

_PATIENT = select(Patient).where(Patient.identifier == bindparam("identifier"), Patient.issuer == bindparam("issuer"))
_SETTLEMENTS = (
    select(Decision)
    .join(Decision.image)
    .where(Image.claimed_patient_id == bindparam("patient"), Decision.kind == Act.IDENTITY, IS_STANDING)
    .order_by(Decision.id.desc())
)


def find(session: Session, identifier: str, issuer: str) -> Patient | None:
    """The row of this very ID, which may have been merged into another."""
    return session.scalar(_PATIENT, {"identifier": identifier, "issuer": issuer})


def enrol(session: Session, identifier: str, issuer: str, details: Details) -> Patient:
    patient = Patient(identifier=identifier, issuer=issuer)
    describe(patient, details)
    session.add(patient)
    session.flush()
    return patient


def describe(patient: Patient, details: Details) -> None:
    """The one place where a record's name changes, so that its search keys follow."""
    name, *former = list(dict.fromkeys(details.names))[:MOST_NAMES] or [""]
    patient.name, patient.former_names = name or None, former or None
    patient.birth_date, patient.sex = details.birth_date, details.sex
    patient.search_name = searchable(patient.name, patient.identifier, *former)


def of_record(patient: Patient) -> Details:
    return Details([*filter(None, [patient.name]), *(patient.former_names or [])], patient.birth_date, patient.sex)


def of_claim(image: Image) -> Details:
    return Details([image.claimed_name] if image.claimed_name else [], image.claimed_birth_date, image.claimed_sex)


def to_json(details: Details) -> dict[str, Any]:
    return vars(details) | {"birth_date": details.birth_date and details.birth_date.isoformat()}


def from_json(value: dict[str, Any]) -> Details:
    return Details(value["names"], value["birth_date"] and date.fromisoformat(value["birth_date"]), value["sex"])


def combined(first: Details, second: Details) -> Details:
    """The second fills what the first lacks."""
    born = real_birth_date(first.birth_date) or second.birth_date or first.birth_date
    return Details(list(dict.fromkeys([*first.names, *second.names])), born, first.sex or second.sex)


def judge(
    session: Session, record: Patient, claim: Details, image_id: int | None = None, is_news: bool = False
) -> tuple[int | None, str | None]:
    """The patient of an image that bears the record's ID, or else why that is in doubt.

    `is_news`: the claim is a live sender's, so a new name in it becomes the record's.
    """
    kept = survivor(session, record)
    known = of_record(record)
    differs = conflict(known, claim)
    if kept is not record:
        own = known if known.names else combined(known, of_record(kept))
        differs = conflict(own, claim) and conflict(of_record(kept), claim)
    if (differs or image_id) and (settled := _settled(session, record, claim, bool(differs))):
        return settled.id, None
    if not differs:
        _learn(record, known, claim, is_news)
    elif kept is record and not _has_pictures(session, record, image_id):  # nothing is left to say otherwise
        describe(record, claim)
        audit.record(session, audit.ITSELF, Action.CORRECT, f"{differs} taken from the only photos left", record.id)
    else:
        return None, DOUBT.format(differs, "" if " and " in differs else "s")
    return kept.id, None


def settlements(session: Session, record_id: int) -> Sequence[Decision]:
    """What people decided about the conflicts under this ID, the newest first."""
    return session.scalars(_SETTLEMENTS, {"patient": record_id}).all()


def disown(session: Session, record: Patient, name: str | None) -> None:
    """Takes back a name that the record learnt from a photo that was not this patient's."""
    known = of_record(record)
    bears_it = exists().where(Image.patient_id == record.id, Image.claimed_name == name)
    if name in known.names and len(known.names) > 1 and not session.scalar(select(bears_it)):
        describe(record, Details([each for each in known.names if each != name], known.birth_date, known.sex))


def _learn(record: Patient, known: Details, claim: Details, is_news: bool) -> None:
    learnt = combined(claim, known) if is_news else combined(known, claim)
    if learnt != known:
        describe(record, learnt)


def _settled(session: Session, record: Patient, claim: Details, is_conflict: bool) -> Patient | None:
    """A settlement covers every photo with like details, also those that come later."""
    for decision in settlements(session, record.id):
        covered = [of_claim(decision.image), *map(from_json, decision.value.get("replaced", []))]
        if claim == covered[0] or (is_conflict and any(not conflict(each, claim) for each in covered)):
            patient = session.get(Patient, decision.value["patient"])
            return patient and survivor(session, patient)
    return None


def _has_pictures(session: Session, record: Patient, but: int | None) -> bool:
    others = exists().where(Image.patient_id == record.id, Image.skip_reason.is_(None), Image.id != (but or 0))
    return bool(session.scalar(select(others)))
