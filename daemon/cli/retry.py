"""`fundusd retry`"""

from typing import Annotated

from typer import Option

from daemon.cli.options import Config, DatabaseUrl, DataDir


def retry(
    failed: Annotated[bool, Option("--failed", help="Also analyse again the images whose status is failed.")] = False,
    data_dir: DataDir = None,
    database_url: DatabaseUrl = None,
    config: Config = None,
) -> None:
    """Try now whatever is set aside or waiting after a failure."""
    import getpass

    from daemon.runtime.database import open_database
    from daemon.runtime.lock import is_running
    from daemon.settings import load_settings
    from db import audit
    from db.queues import reprocessing, tasks
    from db.terms import Action, Priority

    settings = load_settings(config, data_dir=data_dir, database_url=database_url)
    database = open_database(settings)
    again = reprocessing.queue(database, reprocessing.Selection(status="failed"), Priority.BACKLOG) if failed else 0
    with database.write() as session:
        kinds = {name: kind for name, kind in tasks.KINDS.items() if name != "priors" or settings.query_source}
        counts = {name: tasks.hasten(session, kind) + tasks.revive(session, kind) for name, kind in kinds.items()}
        counts["analysis"] += again
        summary = ", ".join(f"{count:,} × {name}" for name, count in counts.items() if count)
        if summary:
            audit.record(session, getpass.getuser(), Action.RETRY, summary)
    if not summary:
        print("Nothing is stuck.")
    else:
        print(f"{'Trying now' if is_running(settings, database) else 'Queued until the daemon starts'}: {summary}.")
