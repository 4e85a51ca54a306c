"""`fundusd retry`"""

import getpass
from typing import TYPE_CHECKING, Annotated

from typer import Option

from daemon.cli.options import Config, DatabaseUrl, DataDir
from daemon.exceptions import Problem

if TYPE_CHECKING:
    from daemon.settings import Settings
    from db.database import Database


def retry(
    failed: Annotated[bool, Option("--failed", help="Also analyse again the images whose status is failed.")] = False,
    redirect: Annotated[
        str | None, Option(metavar="OLD=NEW", help="Send what waits for one destination's title to another.")
    ] = None,
    drop: Annotated[str | None, Option(metavar="TITLE", help="Give up what waits for this destination.")] = None,
    data_dir: DataDir = None,
    database_url: DatabaseUrl = None,
    config: Config = None,
) -> None:
    """Try now whatever is set aside or waiting after a failure."""
    from daemon.runtime.database import open_database
    from daemon.runtime.lock import is_running
    from daemon.settings import load_settings
    from db import audit
    from db.queues import destinations, reprocessing, tasks
    from db.terms import Action, Priority

    settings = load_settings(config, data_dir=data_dir, database_url=database_url)
    database = open_database(settings)
    if redirect is not None or drop is not None:
        _resolve_deliveries(settings, database, redirect, drop)
        return
    again = reprocessing.queue(database, reprocessing.Selection(status="failed"), Priority.BACKLOG) if failed else 0
    with database.write() as session:
        kinds = {name: kind for name, kind in tasks.KINDS.items() if name != "priors" or settings.query_source}
        counts = {name: tasks.hasten(session, kind) for name, kind in kinds.items()}
        for name, kind in kinds.items():
            counts[name] += destinations.revive(session) if name == "delivery" else tasks.revive(session, kind)
        unknown = [each for each in destinations.summary(session) if not each.is_known]
        counts["analysis"] += again
        summary = ", ".join(f"{count:,} × {name}" for name, count in counts.items() if count)
        if summary:
            audit.record(session, getpass.getuser(), Action.RETRY, summary)
    for each in unknown:
        print(f"{each.waiting:,} × delivery to {each.title}. {destinations.UNKNOWN}.")
    if not summary and not unknown:
        print("Nothing is stuck.")
    elif summary:
        print(f"{'Trying now' if is_running(settings, database) else 'Queued until the daemon starts'}: {summary}.")


def _resolve_deliveries(settings: Settings, database: Database, redirect: str | None, drop: str | None) -> None:
    from db import audit
    from db.queues import destinations
    from db.terms import Action

    if redirect is not None and drop is not None:
        raise Problem("Give --redirect or --drop, not both")
    old, _, new = (redirect or "").partition("=") if drop is None else (drop, "", "")
    with database.write() as session:
        titles = destinations.known_titles(session) + [peer.ae_title for peer in settings.destinations]
        if drop is None and (new not in titles or new == old):
            choice = ", ".join(sorted(set(titles) - {old})) or "there is none"
            raise Problem(f"Write --redirect OLD=NEW, where NEW is another destination's title: {choice}")
        count = destinations.redirect(session, old, new) if drop is None else destinations.drop(session, old)
        if not count:
            raise Problem(f"No delivery waits for {old!r}: `fundusd status` lists the titles")
        summary = f"{count:,} × delivery to {old} {f'redirected to {new}' if drop is None else 'dropped'}"
        audit.record(session, getpass.getuser(), Action.RETRY, summary)
    print(f"{summary}.")
