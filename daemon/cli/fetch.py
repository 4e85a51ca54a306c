"""`fundusd fetch`"""

from datetime import date, datetime, timedelta
from typing import TYPE_CHECKING, Annotated

from typer import Option

from daemon.cli.options import Config, DatabaseUrl, DataDir, Issuer
from daemon.exceptions import Problem

if TYPE_CHECKING:
    from daemon.settings import Settings
    from db.database import Database

RECENT = timedelta(days=30)
LOOK_SECONDS = 0.2


def fetch(
    patient: Annotated[str | None, Option("--patient", metavar="ID", help="Only this patient's studies.")] = None,
    issuer: Issuer = None,
    since: Annotated[
        datetime | None,
        Option(
            "--since",
            formats=["%Y-%m-%d", "%Y%m%d"],
            metavar="YYYY-MM-DD",
            help="Only studies from this day on.",
            show_default=f"the last {RECENT.days} days, or all of one patient's",
        ),
    ] = None,
    send: Annotated[
        bool | None,
        Option(
            "--send/--no-send",
            help="Whether to report the studies to the destinations.",
            show_default=f"those of the last {RECENT.days} days",
        ),
    ] = None,
    data_dir: DataDir = None,
    database_url: DatabaseUrl = None,
    config: Config = None,
) -> None:
    """Get from the PACS the eye images that were missed."""
    import getpass

    from daemon.cli.lookup import find_patient
    from daemon.runtime.database import open_database
    from daemon.settings import load_settings
    from db import audit
    from db.models import Fetch, Occasion
    from db.patients import with_identifier
    from db.queues import priors
    from db.terms import Action

    settings = load_settings(config, data_dir=data_dir, database_url=database_url)
    today = datetime.now(settings.time_zone).date()
    if settings.query_source is None:
        raise Problem("fetch needs a query_source in the settings: give the daemon's file with --config")
    if send and not settings.destinations:
        raise Problem("--send needs destinations in the settings")
    if since and not date(1900, 1, 1) <= since.date() <= today:
        raise Problem("--since must be a day between 1900 and today")
    if patient is None and issuer is not None:
        raise Problem("--issuer needs --patient")
    if patient is not None and not 0 < len(patient := patient.strip()) <= 256:
        raise Problem("--patient needs an ID of 1 to 256 characters")
    if patient and priors.has_wildcard(patient):
        raise Problem(priors.WILDCARD)

    first = since.date() if since else None if patient else today - RECENT
    report_since = {None: today - RECENT, True: date.min, False: None}[send]
    request = Fetch(occasion=Occasion.COMMAND, since=first, report_since=report_since)
    database = open_database(settings, create=True)
    with database.write() as session:
        if patient and with_identifier(session, patient, issuer):
            request.patient_id = find_patient(session, patient, issuer).id
        else:
            request.identifier, request.issuer = patient, issuer
        session.add(request)
        detail = f"fetch {'one patient' if patient else 'everyone'}{f' since {first}' if first else ''}"
        audit.record(session, getpass.getuser(), Action.QUERY, detail, request.patient_id)
    print(_outcome(settings, database, request.id))


def _outcome(settings: Settings, database: Database, fetch_id: int) -> str:
    """The daemon does the work, because the images of a C-MOVE come to its listener."""
    import time

    from daemon.runtime.lock import is_running
    from db.models import Fetch

    while True:
        with database.read() as session:
            request = session.get(Fetch, fetch_id)
        if request is None:
            raise Problem("The patient was erased meanwhile")
        images = f"{request.retrieved:,} image{'s' * (request.retrieved != 1)}"
        if request.finished_at:
            return f"Fetched {images}, which the daemon now analyses." if request.retrieved else "Nothing to fetch."
        if request.error:
            raise Problem(f"{request.error}. Fetched {images} so far; the daemon tries again, see `fundusd status`")
        if not is_running(settings, database):
            return "Queued until the daemon starts."
        time.sleep(LOOK_SECONDS)
