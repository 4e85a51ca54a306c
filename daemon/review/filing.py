"""Withdrawing, restoring and moving an image, and settling whose it is.

Each works inside the caller's transaction, and raises Problem with a sentence to show. Stored files never change.
"""

from datetime import date, timedelta
from typing import Any

from sqlalchemy.orm import Session

from daemon.exceptions import Problem
from daemon.ingest.intake import LONGEST_KEY
from db import audit, decisions, filing, identity
from db.models import Decision, Image, Patient
from db.patients import survivor, with_identifier
from db.persons import Details
from db.terms import Act, Action

KINDS = (Act.WITHDRAW, Act.MOVE, Act.IDENTITY)
EARLIEST = date(1950, 1, 1)
_EASTMOST = timedelta(hours=14)


def withdraw(session: Session, image: Image, actor: str, note: str | None = None) -> None:
    _require_picture(image)
    if image.withdrawn:
        raise Problem("This image is withdrawn already")
    _decide(session, image, Act.WITHDRAW, {}, actor, note)


def restore(session: Session, image: Image, actor: str, note: str | None = None) -> None:
    _require_picture(image)
    withdrawals = decisions.standing(session, image.id, Act.WITHDRAW)
    if not withdrawals:
        raise Problem("This image is not withdrawn")
    for withdrawal in withdrawals:
        if note and note.strip():
            withdrawal.note = f"{withdrawal.note or ''}\nRestored: {note.strip()}".lstrip()
        undo(session, withdrawal, actor)


def move(
    session: Session,
    image: Image,
    actor: str,
    patient: Patient | None = None,
    side: str | None = None,
    day: date | None = None,
    note: str | None = None,
) -> None:
    """What is not given stays as it is. A photo that has no study gets one, once its patient and date are known."""
    _require_picture(image)
    if side not in (None, "L", "R"):
        raise Problem("The eye is L or R")
    if day and not EARLIEST <= day <= (image.received_at + _EASTMOST).date():
        raise Problem(f"The date must lie between {EARLIEST.year} and its arrival, on {image.received_at.date()}")
    patient_id = patient and survivor(session, patient).id
    asked = {
        "patient": (patient_id, image.patient_id),
        "side": (side, image.stated_side),
        "date": (day and day.isoformat(), image.acquired_on and image.acquired_on.isoformat()),
    }
    if all(new in (None, old) for new, old in asked.values()) and image.study_id is not None:
        raise Problem("The image is filed so already")
    left, name = image.patient, image.claimed_name
    _decide(session, image, Act.MOVE, {fact: new for fact, (new, _) in asked.items() if new}, actor, note)
    if left and left.id != image.patient_id:
        identity.disown(session, left, name)


def settle(
    session: Session, image: Image, patient: Patient, actor: str, note: str | None = None, adopt: bool = False
) -> None:
    """Files a doubted photo under this patient, with every photo that has like details, now or later.

    `adopt`: it is the record under its ID whose name or date of birth is wrong.
    """
    _require_picture(image)
    record = image.claimed_patient
    if not image.identity_doubt or record is None:
        raise Problem("This image's identity is not in doubt")
    value: dict[str, Any] = {"patient": patient.id}
    if adopt:
        if survivor(session, record) is not survivor(session, patient):
            raise Problem("Only the record under the photo's own ID can take its details")
        known = identity.of_record(record)
        value["replaced"] = [identity.to_json(known)]
        identity.describe(record, identity.combined(identity.of_claim(image), known))
    _decide(session, image, Act.IDENTITY, value, actor, note)
    filing.review_doubts(session, record.id)


def undo(session: Session, decision: Decision, actor: str) -> None:
    """Of one of KINDS."""
    if decision.undone_at:
        raise Problem("This was undone already")
    image = decision.image
    before = image.patient_id
    decisions.undo(session, decision, actor)
    if decision.kind is Act.IDENTITY and (record := image.claimed_patient):
        for replaced in decision.value.get("replaced", []):
            identity.describe(record, identity.from_json(replaced))
        filing.refile_claims(session, record.id)
    filing.refile(session, image)
    _audit_new_patient(session, image, before, actor, Action.UNDO, decision.kind)


def patient_for(session: Session, image: Image, identifier: str, issuer: str | None = None) -> Patient:
    """Whom a typed ID means. A new one gets a record, under the issuer of the image's own ID unless one is given."""
    identifier = identifier.strip()
    if not identifier or not identifier.isprintable() or len(identifier + (issuer or "")) > LONGEST_KEY:
        raise Problem("That is no patient ID")
    found = with_identifier(session, identifier, issuer)
    if len(found) > 1:
        raise Problem(f"{len(found)} patients have this ID: name the issuer, {' or '.join(map(repr, found.values()))}")
    if found:
        return next(iter(found))
    if issuer is None:
        issuer = image.claimed_patient.issuer if image.claimed_patient else ""
    # A photo that is filed under someone bears that person's name, which is not the new patient's.
    return identity.enrol(
        session, identifier, issuer, Details([], None) if image.patient_id else identity.of_claim(image)
    )


def _require_picture(image: Image) -> None:
    if image.skip_reason:
        raise Problem(f"This object is in no history. {image.skip_reason}")


def _decide(session: Session, image: Image, kind: Act, value: dict[str, Any], actor: str, note: str | None) -> None:
    before = image.patient_id
    decisions.record(session, image, kind, value, actor, note)
    filing.refile(session, image)
    _audit_new_patient(session, image, before, actor, Action.DECIDE, kind)


def _audit_new_patient(
    session: Session, image: Image, before: int | None, actor: str, action: Action, kind: Act
) -> None:
    """The decision itself is recorded for the patient whom the image had."""
    if image.patient_id not in (None, before):
        audit.record(session, actor, action, f"{kind} of image {image.id}", image.patient_id)
