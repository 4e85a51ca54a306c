"""What the `image` and `patient` commands share: asking first, and seeing a change through."""

import sys
import time
from collections.abc import Collection

from sqlalchemy import exists, select
from sqlalchemy.orm import Session

from daemon.exceptions import Problem
from daemon.runtime.lock import is_running
from daemon.settings import Settings
from db.corrections import holdings
from db.database import Database
from db.models import EyeHistory, Image, Patient, Run
from db.names import readable
from db.terms import State

DAEMON_PATIENCE_SECONDS = 60
EYES = {"L": "left eye", "R": "right eye", None: "no side"}
UNFINISHED = (
    "The erasure is not complete: another program is reading the database, so SQLite keeps the old pages. Close it. "
    "The daemon, or else the next fundusd command, then removes them"
)


def confirm(question: str, yes: bool, is_final: bool = False) -> None:
    if yes:
        return
    warning = "This cannot be undone. " * is_final
    print(question, f"{warning}Go on? [y/N] ", sep="\n", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise Problem("Nothing was changed: answer y, or add --yes")


def images(count: int) -> str:
    return f"{count:,} image{'s' * (count != 1)}"


def describe_patient(session: Session, patient: Patient) -> str:
    held = holdings(session, patient)
    facts = (
        patient.issuer and f"issuer {patient.issuer}",
        readable(patient.name),
        patient.birth_date and f"born {patient.birth_date}",
        held.aliases and f"also known as {' and '.join(held.aliases)}",
        images(held.images),
        held.in_doubt and f"{held.in_doubt:,} more under this ID that may be someone else's",
    )
    return f"{patient.identifier} ({'; '.join(str(fact) for fact in facts if fact)})"


def describe_image(image: Image) -> str:
    if image.patient:
        whose = f"patient {image.patient.identifier} ({readable(image.patient.name) or 'no name'})"
    elif image.claimed_patient:
        born = f", born {image.claimed_birth_date}" if image.claimed_birth_date else ""
        whose = f"in doubt: ID {image.claimed_patient.identifier}, {readable(image.claimed_name) or 'no name'}{born}"
    else:
        whose = "no patient"
    facts = (
        whose,
        EYES[image.stated_side],
        image.acquired_on or "no date",
        image.study_id is None and "no study",
        image.withdrawn and "withdrawn",
    )
    return "; ".join(str(fact) for fact in facts if fact)


def see_through(
    settings: Settings, database: Database, patient_ids: Collection[int | None], analysed_id: int | None = None
) -> None:
    """Returns when these patients' trends show the change, after the new analysis of an image if it needs one."""
    from daemon.verdicts.refresh import refresh_outdated

    analysis = exists().where(Run.image_id == analysed_id, Run.finished_at.is_(None), Run.state != State.SET_ASIDE)
    verdicts = exists().where(EyeHistory.patient_id.in_(patient_ids), EyeHistory.outdated)
    deadline = time.monotonic() + DAEMON_PATIENCE_SECONDS
    while is_running(settings, database):
        with database.read() as session:
            if not session.scalar(select(analysis | verdicts)):
                return
        if time.monotonic() > deadline:
            print("The daemon is still bringing the trends up to date.", file=sys.stderr)
            return
        time.sleep(0.1)
    if analysed_id:
        from daemon.cli.backlog import work_off

        work_off(settings, database)
    for patient_id in filter(None, patient_ids):
        refresh_outdated(database, patient_id)
