"""`fundusd patient merge` and `fundusd patient erase`"""

import getpass
import sys
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from daemon.cli.options import Config, DatabaseUrl, DataDir, Issuer
from daemon.exceptions import Problem

if TYPE_CHECKING:
    from sqlalchemy.orm import Session

    from db.models import Patient

patient = typer.Typer(name="patient", help="Merge or erase patients.", no_args_is_help=True, rich_markup_mode=None)

Yes = Annotated[bool, Option("--yes", "-y", help="Do not ask.")]


@patient.command()
def merge(
    from_id: Annotated[str, Argument(metavar="FROM_ID", help="The duplicate's patient ID.")],
    into_id: Annotated[str, Argument(metavar="INTO_ID", help="The patient ID to keep.")],
    from_issuer: Annotated[str | None, Option(help="The issuer of FROM_ID, where several use that ID.")] = None,
    into_issuer: Annotated[str | None, Option(help="The issuer of INTO_ID, likewise.")] = None,
    yes: Yes = False,
    data_dir: DataDir = None,
    database_url: DatabaseUrl = None,
    config: Config = None,
) -> None:
    """Make one history of two that are the same person's."""
    from daemon.cli.lookup import find_patient
    from daemon.jobs.compare import refresh_outdated
    from daemon.runtime.database import open_database
    from daemon.settings import load_settings
    from db import corrections

    def find_both(session: "Session") -> "tuple[Patient, Patient]":
        duplicate = find_patient(session, from_id, from_issuer, "--from-issuer")
        kept = find_patient(session, into_id, into_issuer, "--into-issuer")
        if duplicate is kept:
            raise Problem("These are one patient already")
        return duplicate, kept

    database = open_database(load_settings(config, data_dir=data_dir, database_url=database_url))
    with database.read() as session:
        duplicate, kept = find_both(session)
        question = f"Merge {_describe(session, duplicate)}\n into {_describe(session, kept)}?"
        if duplicate.birth_date and kept.birth_date and duplicate.birth_date != kept.birth_date:
            question += "\nTheir dates of birth differ."
    _confirm(question, yes)
    with database.write() as session:
        moved = corrections.merge(session, *find_both(session), getpass.getuser())
    refresh_outdated(database, kept.id)
    print(f"Merged: {_images(moved)} moved to {kept.identifier}.")


@patient.command()
def erase(
    patient_id: Annotated[str, Argument(metavar="PATIENT_ID", help="The DICOM Patient ID.")],
    issuer: Issuer = None,
    yes: Yes = False,
    data_dir: DataDir = None,
    database_url: DatabaseUrl = None,
    config: Config = None,
) -> None:
    """Delete a patient's images, results and reports from fundusd."""
    from daemon.cli.lookup import find_patient
    from daemon.review.erase import erase_patient
    from daemon.runtime.database import open_database
    from daemon.runtime.store import Store
    from daemon.settings import load_settings

    settings = load_settings(config, data_dir=data_dir, database_url=database_url)
    database = open_database(settings)
    with database.read() as session:
        found = find_patient(session, patient_id, issuer)
        question = f"Erase {_describe(session, found)}?"
    _confirm(question, yes)
    erased = erase_patient(database, Store(settings), found.id, getpass.getuser())
    print(f"Erased: {_images(erased)}, with their results and reports. Copies in the PACS and in backups remain.")


def _describe(session: "Session", found: "Patient") -> str:
    from db.corrections import holdings
    from db.names import readable

    held = holdings(session, found)
    facts = (
        found.issuer and f"issuer {found.issuer}",
        readable(found.name),
        found.birth_date and f"born {found.birth_date}",
        held.aliases and f"also known as {' and '.join(held.aliases)}",
        _images(held.images),
    )
    return f"{found.identifier} ({'; '.join(str(fact) for fact in facts if fact)})"


def _images(count: int) -> str:
    return f"{count:,} image{'s' * (count != 1)}"


def _confirm(question: str, yes: bool) -> None:
    if yes:
        return
    print(question, "This cannot be undone. Go on? [y/N] ", sep="\n", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise Problem("Nothing was changed: answer y, or add --yes")
