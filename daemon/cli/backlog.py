"""Waits for what `import` or `reprocess` has queued, and does the work itself whenever no daemon does."""

import time
from contextlib import ExitStack, suppress

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress
from sqlalchemy import exists, func, select
from sqlalchemy.orm import Session

from daemon.exceptions import Problem
from daemon.runtime.lock import AlreadyRunning, is_running
from daemon.runtime.logs import start_logging
from daemon.settings import Settings
from db.database import Database
from db.models import Delivery, EyeHistory, Report, Run
from db.queues import runs
from db.terms import Priority, State

LOOK_SECONDS = 0.25


def work_off(settings: Settings, database: Database) -> None:
    """Raises Problem if an image had to be set aside. After an interruption the rest stays queued."""
    with database.read() as session:
        total, aside = runs.pending(session, Priority.BACKLOG), _set_aside(session)
    progress = Progress(*Progress.get_default_columns(), MofNCompleteColumn(), console=Console(stderr=True))
    with ExitStack() as stack, progress:
        bar = progress.add_task("Analysing", total=total)
        working = False
        while True:
            with database.read() as session:
                left = runs.pending(session, Priority.BACKLOG)
                progress.update(bar, completed=max(0, total - left))
                if not left and not _has_loose_ends(session, settings):
                    aside = _set_aside(session) - aside
                    break
            if not working and not is_running(settings, database):
                with suppress(AlreadyRunning):
                    _start_stages(settings, database, stack)
                    working = True
            time.sleep(LOOK_SECONDS)
    if aside > 0:
        raise Problem(f"{aside:,} of {total:,} images could not be analysed: `fundusd status` says why")


def _start_stages(settings: Settings, database: Database, stack: ExitStack) -> None:
    from daemon.jobs.stages import Stages
    from daemon.workers.tasks import Toolkit

    quiet = settings.model_copy(update={"log_level": "warning"})
    start_logging(quiet.log_level)
    stack.enter_context(Stages(quiet, database, Toolkit(), is_night=lambda: False)).start()


def _set_aside(session: Session) -> int:
    return session.scalar(select(func.count()).where(Run.state == State.SET_ASIDE)) or 0


def _has_loose_ends(session: Session, settings: Settings) -> bool:
    """Eyes to compare, and reports not yet tried. A PACS that is down is the daemon's to wait for."""
    ends = [exists().where(EyeHistory.outdated)]
    if titles := [peer.ae_title for peer in settings.destinations]:
        untried = Delivery.state == State.PENDING, Delivery.failures == 0, Delivery.destination.in_(titles)
        ends += [exists().where(Report.state == State.PENDING), exists().where(*untried)]
    return any(session.scalar(select(end)) for end in ends)
