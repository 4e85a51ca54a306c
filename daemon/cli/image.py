"""`fundusd image`: list, withdraw, restore, move, settle, undo and erase"""

import getpass
from collections.abc import Callable
from datetime import datetime
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from daemon.cli.options import Config, DatabaseUrl, DataDir, Issuer, Yes
from daemon.cli.reprocess import DAY
from daemon.exceptions import Problem

if TYPE_CHECKING:
    from sqlalchemy.orm import Session

    from db.models import Image

image = typer.Typer(name="image", help="Put one image's filing right.", no_args_is_help=True, rich_markup_mode=None)


class Side(StrEnum):
    L = "L"
    R = "R"


SopUid = Annotated[str, Argument(metavar="SOP_UID", help="The image's SOP Instance UID.")]
Number = Annotated[int | None, Option("--number", help="Which image, where several share the UID.")]
Reason = Annotated[str | None, Option(metavar="TEXT", help="Why; it is kept with the image.")]
Place = tuple[Path | None, Path | None, str | None]
"""--config, --data-dir and --database-url"""


@image.command("list")
def list_images(
    patient_id: Annotated[str | None, Argument(metavar="[PATIENT_ID]", help="The DICOM Patient ID.")] = None,
    issuer: Issuer = None,
    data_dir: DataDir = None,
    database_url: DatabaseUrl = None,
    config: Config = None,
) -> None:
    """List a patient's images with their UIDs; or, without an ID, those that are filed under nobody."""
    from daemon.cli.correcting import describe_image
    from daemon.cli.lookup import find_patient, pictures_of
    from daemon.runtime.database import open_database
    from daemon.settings import load_settings
    from db import audit

    database = open_database(load_settings(config, data_dir=data_dir, database_url=database_url))
    with database.read() as session:
        found = pictures_of(session, find_patient(session, patient_id, issuer) if patient_id else None)
        lines = [f"{each.sop_instance_uid}  number {each.id}; {describe_image(each)}" for each in found]
    with database.write() as session:
        shown = (each.patient_id or each.claimed_patient_id for each in found)
        audit.record_shown(session, getpass.getuser(), "list of images", shown)
    print("\n".join(lines) or "There are none.")


@image.command()
def withdraw(
    sop_uid: SopUid,
    reason: Reason = None,
    number: Number = None,
    yes: Yes = False,
    data_dir: DataDir = None,
    database_url: DatabaseUrl = None,
    config: Config = None,
) -> None:
    """Take an image out of every history. Its file is kept."""
    from daemon.review import filing

    def act(session: Session, found: Image) -> None:
        filing.withdraw(session, found, getpass.getuser(), reason)

    _change(sop_uid, number, yes, (config, data_dir, database_url), act, "Withdrawn")


@image.command()
def restore(
    sop_uid: SopUid,
    reason: Reason = None,
    number: Number = None,
    yes: Yes = False,
    data_dir: DataDir = None,
    database_url: DatabaseUrl = None,
    config: Config = None,
) -> None:
    """Put a withdrawn image back."""
    from daemon.review import filing

    def act(session: Session, found: Image) -> None:
        filing.restore(session, found, getpass.getuser(), reason)

    _change(sop_uid, number, yes, (config, data_dir, database_url), act, "Restored")


@image.command()
def move(
    sop_uid: SopUid,
    patient: Annotated[str | None, Option(metavar="ID", help="The right patient; a new ID gets a record.")] = None,
    issuer: Issuer = None,
    eye: Annotated[Side | None, Option(case_sensitive=False, help="The right side.")] = None,
    date: Annotated[datetime | None, Option(formats=DAY, metavar="YYYY-MM-DD", help="When it was taken.")] = None,
    reason: Reason = None,
    number: Number = None,
    yes: Yes = False,
    data_dir: DataDir = None,
    database_url: DatabaseUrl = None,
    config: Config = None,
) -> None:
    """File an image under another patient, eye or date."""
    from daemon.review import filing

    if patient is None and eye is None and date is None:
        raise Problem("Say what is right, with --patient, --eye or --date")

    def act(session: Session, found: Image) -> None:
        whose = None if patient is None else filing.patient_for(session, found, patient, issuer)
        filing.move(session, found, getpass.getuser(), whose, eye and eye.value, date.date() if date else None, reason)

    _change(sop_uid, number, yes, (config, data_dir, database_url), act, "Moved")


@image.command()
def settle(
    sop_uid: SopUid,
    same: Annotated[bool, Option("--same", help="It is the patient whose ID it bears.")] = False,
    adopt: Annotated[bool, Option("--adopt", help="With --same: the record takes the photo's name and birth.")] = False,
    patient: Annotated[str | None, Option(metavar="ID", help="It is someone else, who has this ID.")] = None,
    issuer: Issuer = None,
    reason: Reason = None,
    number: Number = None,
    yes: Yes = False,
    data_dir: DataDir = None,
    database_url: DatabaseUrl = None,
    config: Config = None,
) -> None:
    """Say whose a photo in doubt is. This holds for every photo with its details, also later ones."""
    from daemon.review import filing

    if same == (patient is not None) or (adopt and not same):
        raise Problem("Choose either --same, with or without --adopt, or --patient ID")

    def act(session: Session, found: Image) -> None:
        whose = found.claimed_patient if patient is None else filing.patient_for(session, found, patient, issuer)
        if whose is None:
            raise Problem("This image bears no patient ID: use `fundusd image move`")
        filing.settle(session, found, whose, getpass.getuser(), reason, adopt)

    _change(sop_uid, number, yes, (config, data_dir, database_url), act, "Settled")


@image.command()
def undo(
    sop_uid: SopUid,
    number: Number = None,
    yes: Yes = False,
    data_dir: DataDir = None,
    database_url: DatabaseUrl = None,
    config: Config = None,
) -> None:
    """Take back an image's latest move, settlement or withdrawal."""
    from daemon.review import filing
    from db import decisions

    def act(session: Session, found: Image) -> None:
        if not (standing := decisions.standing(session, found.id, *filing.KINDS)):
            raise Problem("Nobody has changed this image's filing")
        filing.undo(session, standing[-1], getpass.getuser())

    _change(sop_uid, number, yes, (config, data_dir, database_url), act, "Undone")


@image.command()
def erase(
    sop_uid: SopUid,
    number: Number = None,
    yes: Yes = False,
    data_dir: DataDir = None,
    database_url: DatabaseUrl = None,
    config: Config = None,
) -> None:
    """Delete an image, with its results and the reports that show it, from fundusd."""
    from daemon.cli.correcting import UNFINISHED, confirm, describe_image, see_through
    from daemon.cli.lookup import find_image
    from daemon.review.erase import erase_image
    from daemon.runtime.database import open_database
    from daemon.runtime.folder import require_own_folder
    from daemon.runtime.store import Store
    from daemon.settings import load_settings

    settings = load_settings(config, data_dir=data_dir, database_url=database_url)
    database = open_database(settings)
    require_own_folder(settings, database)
    with database.read() as session:
        found = find_image(session, sop_uid, number)
        question = f"Erase this image ({describe_image(found)})?"
    confirm(question, yes, is_final=True)
    erased = erase_image(database, Store(settings), found.id, getpass.getuser())
    see_through(settings, database, [found.patient_id])
    print("Erased: 1 image, with its results and reports. Copies in the PACS and in backups remain.")
    if not erased.is_complete:
        raise Problem(UNFINISHED)


def _change(
    sop_uid: str, number: int | None, yes: bool, place: Place, act: Callable[[Session, Image], None], done: str
) -> None:
    """The question shows the outcome of a trial that is rolled back, so it also catches a mistyped ID."""
    from daemon.cli.correcting import confirm, describe_image, describe_patient, see_through
    from daemon.cli.lookup import find_image
    from daemon.runtime.database import open_database
    from daemon.runtime.folder import require_own_folder
    from daemon.settings import load_settings
    from db.queues import priors

    settings = load_settings(place[0], data_dir=place[1], database_url=place[2])
    database = open_database(settings)
    require_own_folder(settings, database)
    if not yes:
        with database.write() as session, session.begin_nested() as trial:
            found = find_image(session, sop_uid, number)
            question, former = f"This image is:  {describe_image(found)}", found.patient_id
            act(session, found)
            question += f"\nIt will be:     {describe_image(found)}"
            if found.patient and found.patient_id != former:
                question += f"\nThat makes:     {describe_patient(session, found.patient)}"
            trial.rollback()
        confirm(question, yes)
    with database.write() as session:
        found = find_image(session, sop_uid, number)
        former, side = found.patient_id, found.stated_side
        act(session, found)
        if settings.query_source:
            priors.want_if_refiled(session, found, former)
        outcome = describe_image(found)
    see_through(settings, database, [former, found.patient_id], found.id if found.stated_side != side else None)
    print(f"{done}: {outcome}.")
