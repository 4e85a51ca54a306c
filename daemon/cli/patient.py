"""`fundusd patient`: merge, unmerge and erase"""

import getpass
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from daemon.cli.options import Config, DatabaseUrl, DataDir, Issuer, Yes
from daemon.exceptions import Problem

if TYPE_CHECKING:
    from sqlalchemy.orm import Session

    from db.models import Patient

patient = typer.Typer(name="patient", help="Merge or erase patients.", no_args_is_help=True, rich_markup_mode=None)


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
    from daemon.cli.correcting import confirm, describe_patient, images, see_through
    from daemon.cli.lookup import find_patient
    from daemon.runtime.database import open_database
    from daemon.settings import load_settings
    from db import corrections

    def find_both(session: Session) -> tuple[Patient, Patient]:
        duplicate = find_patient(session, from_id, from_issuer, "--from-issuer")
        kept = find_patient(session, into_id, into_issuer, "--into-issuer")
        if duplicate is kept:
            raise Problem("These are one patient already")
        return duplicate, kept

    settings = load_settings(config, data_dir=data_dir, database_url=database_url)
    database = open_database(settings)
    with database.read() as session:
        duplicate, kept = find_both(session)
        question = f"Merge {describe_patient(session, duplicate)}\n into {describe_patient(session, kept)}?"
        if duplicate.birth_date and kept.birth_date and duplicate.birth_date != kept.birth_date:
            question += "\nTheir dates of birth differ."
    confirm(question, yes)
    with database.write() as session:
        moved = corrections.merge(session, *find_both(session), getpass.getuser())
    see_through(settings, database, [kept.id, duplicate.id])
    print(f"Merged: {images(moved)} moved to {kept.identifier}.")


@patient.command()
def unmerge(
    from_id: Annotated[str, Argument(metavar="FROM_ID", help="The patient ID that was merged into another.")],
    issuer: Issuer = None,
    yes: Yes = False,
    data_dir: DataDir = None,
    database_url: DatabaseUrl = None,
    config: Config = None,
) -> None:
    """Undo a merge: the images that bear this ID get their own history again."""
    from daemon.cli.correcting import confirm, describe_patient, images, see_through
    from daemon.cli.lookup import find_alias
    from daemon.runtime.database import open_database
    from daemon.settings import load_settings
    from db import corrections
    from db.patients import survivor

    settings = load_settings(config, data_dir=data_dir, database_url=database_url)
    database = open_database(settings)
    with database.read() as session:
        alias = find_alias(session, from_id, issuer)
        kept = survivor(session, alias)
        question = f"Part {alias.identifier} from {describe_patient(session, kept)}?"
    confirm(question, yes)
    with database.write() as session:
        moved = corrections.unmerge(session, find_alias(session, from_id, issuer), getpass.getuser())
    see_through(settings, database, [kept.id, alias.id])
    print(f"Parted: {images(moved)} moved back to {alias.identifier}.")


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
    from daemon.cli.correcting import UNFINISHED, confirm, describe_patient, images
    from daemon.cli.lookup import find_patient
    from daemon.review.erase import erase_patient
    from daemon.runtime.database import open_database
    from daemon.runtime.folder import require_own_folder
    from daemon.runtime.store import Store
    from daemon.settings import load_settings
    from db.corrections import holdings

    settings = load_settings(config, data_dir=data_dir, database_url=database_url)
    database = open_database(settings)
    require_own_folder(settings, database)
    with database.read() as session:
        found = find_patient(session, patient_id, issuer)
        if waiting := holdings(session, found).in_doubt:
            raise Problem(
                f"{images(waiting)} under this ID may be someone else's. "
                "Settle or erase each first: `fundusd image list` shows them"
            )
        question = f"Erase {describe_patient(session, found)}?"
    confirm(question, yes, is_final=True)
    erased = erase_patient(database, Store(settings), found.id, getpass.getuser())
    print(f"Erased: {images(erased.images)}, with their results and reports. Copies in the PACS and in backups remain.")
    if erased.relabelled:
        print(f"This ID and name were taken out of {images(erased.relabelled)} of other patients.")
    if not erased.is_complete:
        raise Problem(UNFINISHED)
