"""Waits for what `import` or `reprocess` has queued, and does the work itself whenever no daemon does."""

import time
from contextlib import ExitStack

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress
from sqlalchemy import exists, func, select
from sqlalchemy.orm import Session

from daemon.exceptions import Problem
from daemon.runtime.folder import require_own_folder
from daemon.runtime.lock import is_running, stages_lock
from daemon.runtime.logs import start_logging
from daemon.settings import Settings
from db.database import Database
from db.models import Delivery, EyeHistory, Report, Run
from db.queues import reports, runs
from db.queues.tasks import MOST_TRIES
from db.terms import Priority, State

LOOK_SECONDS = 0.25
FEW = 4
_STILL_TRIED = exists().where(Run.state == State.PENDING, Run.priority <= Priority.BACKLOG, Run.failures < MOST_TRIES)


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
                if not left and not _has_work_left(session, settings):
                    aside = _set_aside(session) - aside
                    break
                if left and not session.scalar(select(_STILL_TRIED)):
                    raise Problem(f"{left:,} images stay queued, because the machine fails: `fundusd status` says how")
            if not left:
                with database.write() as session:
                    reports.hurry(session)
            if is_running(settings, database):
                stack.close()  # a daemon that has started waits for the stages
                working = False
            elif not working:
                working = _start_stages(settings, database, stack)
            time.sleep(LOOK_SECONDS if left > FEW else LOOK_SECONDS / 5)
    if aside > 0:
        raise Problem(f"{aside:,} of {total:,} images could not be analysed: `fundusd status` says why")


def _start_stages(settings: Settings, database: Database, stack: ExitStack) -> bool:
    """False while another command runs them."""
    from daemon.jobs.stages import Stages
    from daemon.workers.tasks import Toolkit

    require_own_folder(settings, database)
    if not (lock := stages_lock(settings)).acquire():
        return False
    stack.callback(lock.release)
    quiet = settings.model_copy(update={"log_level": "warning"})
    start_logging(quiet.log_level)
    stack.enter_context(Stages(quiet, database, Toolkit(), is_night=lambda: False)).start(only_backlog=True)
    return True


def _set_aside(session: Session) -> int:
    return session.scalar(select(func.count()).where(Run.state == State.SET_ASIDE)) or 0


def _has_work_left(session: Session, settings: Settings) -> bool:
    """Eyes to compare, and reports not yet tried. A PACS that is down is the daemon's to wait for."""
    ends = [exists().where(EyeHistory.outdated)]
    if titles := [peer.ae_title for peer in settings.destinations]:
        untried = Delivery.state == State.PENDING, Delivery.failures == 0, Delivery.destination.in_(titles)
        ends += [exists().where(Report.state == State.PENDING, Report.deadline.is_(None)), exists().where(*untried)]
    return any(session.scalar(select(end)) for end in ends)
