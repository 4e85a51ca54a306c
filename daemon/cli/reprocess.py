"""`fundusd reprocess`"""

from datetime import datetime
from typing import Annotated

from typer import Option

from daemon.cli.options import Config, DatabaseUrl, DataDir, Issuer
from daemon.exceptions import Problem

DAY = ["%Y-%m-%d", "%Y%m%d"]


def reprocess(
    patient: Annotated[str | None, Option(metavar="ID", help="One patient's images.")] = None,
    issuer: Issuer = None,
    since: Annotated[datetime | None, Option(formats=DAY, metavar="DATE", help="Taken on or after YYYY-MM-DD.")] = None,
    until: Annotated[datetime | None, Option(formats=DAY, metavar="DATE", help="Taken on or before it.")] = None,
    everything: Annotated[bool, Option("--all", help="Every image.")] = False,
    force: Annotated[bool, Option("--force", help="Also those that this pipeline has measured already.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Count them, and change nothing.")] = False,
    wait: Annotated[bool, Option(help="Wait for the work, and do it here if no daemon is running.")] = True,
    data_dir: DataDir = None,
    database_url: DatabaseUrl = None,
    config: Config = None,
) -> None:
    """Analyse again, now, the images that an older pipeline measured."""
    import getpass

    from daemon.cli.backlog import work_off
    from daemon.cli.lookup import find_patient
    from daemon.runtime.database import open_database
    from daemon.settings import load_settings
    from db import audit
    from db.queues import reprocessing
    from db.terms import Action, Priority
    from pipeline.fingerprint import fingerprint

    if everything == bool(patient or since or until):
        raise Problem("Choose images with --patient, --since and --until, or else with --all")
    if since and until and since > until:
        raise Problem("--since is after --until")
    settings = load_settings(config, data_dir=data_dir, database_url=database_url)
    database = open_database(settings)
    with database.read() as session:
        selection = reprocessing.Selection(
            other_than=None if force else fingerprint(),
            patient_id=find_patient(session, patient, issuer).id if patient else None,
            since=since.date() if since else None,
            until=until.date() if until else None,
        )
        images, patients = reprocessing.count(session, selection)
    if not images:
        print("Nothing to reprocess" + ("." if force else ": none of those images has an older pipeline's result."))
        return
    summary = f"{images:,} image{'s' * (images != 1)} of {patients:,} patient{'s' * (patients != 1)}"
    if dry_run:
        print(f"Would reprocess {summary}.")
        return
    with database.write() as session:
        audit.record(session, getpass.getuser(), Action.REPROCESS, summary, selection.patient_id)
    reprocessing.queue(database, selection, Priority.BACKLOG)
    if wait:
        work_off(settings, database)
    print(f"{'Reprocessed' if wait else 'Queued'} {summary}.")
