"""The ledger of patients whose earlier images are to be fetched."""

from collections.abc import Collection
from datetime import timedelta

from sqlalchemy import bindparam, select, union, update
from sqlalchemy.orm import Session

from db.clock import after_failures, now
from db.models import Image, Output, Patient, Study
from db.terms import Origin

LONGEST_WAIT = timedelta(minutes=10)
MOST_TRIES = 12
"""About half an hour of refusals. A PACS that does not answer is waited for without limit."""


_WANT = (
    update(Patient)
    .where(Patient.id == bindparam("patient"), Patient.priors_attempts == 0, Patient.priors_due_at.is_(None))
    .values(priors_due_at=bindparam("due_at"))
)


def want(session: Session, patient_id: int) -> None:
    """Once for each patient, so also for one who was imported, or seen before there was a query source."""
    session.connection().execute(_WANT, {"patient": patient_id, "due_at": now()})


def next_due(session: Session) -> Patient | None:
    query = select(Patient).where(Patient.priors_due_at <= now())
    return session.scalar(query.order_by(Patient.priors_attempts, Patient.priors_due_at).limit(1))


def pushed_studies(session: Session, patient_id: int) -> set[str]:
    """Their other images are on their way, and their sender expects reports."""
    pushed = Image.patient_id == patient_id, Image.origin == Origin.PUSHED
    return set(session.scalars(select(Study.uid).join(Image).where(*pushed)))


def stored(session: Session, sop_instance_uids: Collection[str]) -> set[str]:
    """Those that we hold, or wrote ourselves."""
    columns = Image.sop_instance_uid, Output.sop_instance_uid
    return set(session.scalars(union(*(select(uid).where(uid.in_(sop_instance_uids)) for uid in columns))))


def finish(session: Session, patient_id: int) -> None:
    done = update(Patient).where(Patient.id == patient_id).values(priors_due_at=None, priors_error=None)
    session.execute(done.values(priors_attempts=Patient.priors_attempts + 1))


def fail(session: Session, patient_id: int, error: str, for_good: bool = False) -> None:
    """Set aside is an error with no time that it is due."""
    if patient := session.get(Patient, patient_id):
        patient.priors_attempts += 1
        patient.priors_error = error
        set_aside = for_good or patient.priors_attempts >= MOST_TRIES
        patient.priors_due_at = None if set_aside else after_failures(patient.priors_attempts, LONGEST_WAIT)


def postpone(session: Session, error: str, failures: int) -> None:
    """Everyone who is due waits together, so that a long queue makes one call and not thousands."""
    due_at = after_failures(failures, timedelta(minutes=1))
    session.execute(
        update(Patient).where(Patient.priors_due_at <= now()).values(priors_due_at=due_at, priors_error=error)
    )


def revive(session: Session) -> int:
    failed = update(Patient).where(Patient.priors_error.is_not(None))
    return session.connection().execute(failed.values(priors_due_at=now(), priors_attempts=0)).rowcount


def set_aside_all(session: Session, error: str) -> None:
    waiting = update(Patient).where(Patient.priors_due_at.is_not(None))
    session.execute(waiting.values(priors_due_at=None, priors_error=error))
