"""Looks after the store: deletes what need not be kept, and notices files that are missing or damaged."""

import logging
import random
from collections.abc import Callable, Collection
from contextlib import suppress
from datetime import date, datetime, timedelta
from functools import partial
from pathlib import Path

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from daemon.context import Context
from daemon.runtime import verify
from daemon.runtime.lock import deletion_lock
from daemon.runtime.verify import DAMAGED, TABLES, KeptFile
from db import retention
from db.clock import now
from db.models import BrokenFile, Verification

log = logging.getLogger(__name__)

NIGHTS = 30
"""In which every stored file is read once."""
SAMPLE = 20


class Upkeep:
    def __init__(self, context: Context) -> None:
        self._context = context

    def schedule(self) -> None:
        add = self._context.scheduler.add
        add("Deleting delivered objects", self.drop_delivered, every_seconds=5)
        add("Deleting objects past their retention period", lambda: self.expire(now()), every_seconds=600)
        add("Looking for missing files", self.spot_check, every_seconds=10)
        add("The nightly verification", lambda: self.verify_share(now), every_seconds=60)

    def drop_delivered(self) -> None:
        self._delete(retention.delivered_outputs, retention.drop_outputs, self._context.store.output_path)

    def expire(self, moment: datetime) -> None:
        settings = self._context.settings
        if days := settings.keep_unanalysed_days:
            find = partial(retention.expired_images, before=moment - timedelta(days=days))
            self._delete(find, partial(retention.expire, actor=settings.ae_title), self._context.store.image_path)

    def _delete(
        self,
        find: Callable[[Session], dict[int, str]],
        forget: Callable[[Session, Collection[int]], None],
        path_of: Callable[[str], Path],
    ) -> None:
        """The files go before the commit, so that after a crash their rows still lead to whatever is left."""
        context, lock = self._context, deletion_lock(self._context.settings)
        while not context.scheduler.stopping.wait(0.05):  # receipt gets its turn
            with context.database.read() as session:
                if not find(session):
                    return
            if not lock.acquire():  # a backup is under way
                return
            try:
                with context.database.write() as session:
                    forget(session, names := find(session))
                    for name in names.values():
                        path_of(name).unlink(missing_ok=True)
            finally:
                lock.release()

    def spot_check(self) -> None:
        """Looks for the newest files and a random few, and again at some that were broken."""
        store, sample = self._context.store, []
        broken: dict[KeptFile, BrokenFile] = {}
        with self._context.database.read() as session:
            for owner, table in TABLES.items():
                newest = session.scalar(select(func.max(table.id))) or 0
                for after in (newest - SAMPLE, random.randint(0, newest)):
                    sample += verify.kept_files(session, owner, table.id > after, limit=SAMPLE)
                column = getattr(BrokenFile, f"{owner}_id")
                marks = select(column, BrokenFile).where(column.is_not(None))
                checked: dict[int, BrokenFile] = dict(
                    session.execute(marks.order_by(BrokenFile.checked_at).limit(SAMPLE)).all()
                )
                files = verify.kept_files(session, owner, table.id.in_(checked))
                broken |= {file: checked[file.row_id] for file in files}
        faults = {file: fault for file in sample if (fault := file.fault(file.path(store), read=False))}
        self._record({**faults, **{file: self._fault_now(file, mark) for file, mark in broken.items()}})

    def _fault_now(self, file: KeptFile, mark: BrokenFile) -> str | None:
        path = file.path(self._context.store)
        with suppress(OSError):
            if mark.problem.endswith(DAMAGED) and path.stat().st_ctime < mark.checked_at.timestamp() - 60:
                return DAMAGED  # untouched, so not worth reading again
        return file.fault(path)

    def verify_share(self, clock: Callable[[], datetime]) -> None:
        """Inside the night window, reads on from where the last night stopped."""
        context = self._context
        night = self._night(clock())
        with context.database.read() as session:
            progress = session.get(Verification, 1) or Verification(id=1, image_id=0, output_id=0)
        if night is None or progress.night == night:
            return
        for owner, table in TABLES.items():
            with context.database.read() as session:
                left = (session.scalar(select(func.count(table.id))) or 0) / NIGHTS
            after = getattr(progress, f"{owner}_id")
            for page in verify.pages(context.database, owner, after):
                if context.scheduler.stopping.is_set():
                    return
                self._record({file: file.fault(file.path(context.store)) for file in page})
                after, left = page[-1].row_id if len(page) == verify.PAGE else 0, left - len(page)
                if left <= 0 or self._night(clock()) != night:
                    break
            else:
                after = 0
            setattr(progress, f"{owner}_id", after)
        progress.night = night
        with context.database.write() as session:
            session.merge(progress)

    def _night(self, moment: datetime) -> date | None:
        """The date on which the window opened, if it is open."""
        window, zone = self._context.settings.nightly_window, self._context.settings.time_zone
        local = moment.astimezone(zone)
        return local.date() - timedelta(local.time() < window.start) if window.contains(moment, zone) else None

    def _record(self, faults: dict[KeptFile, str | None]) -> None:
        for problem in verify.record(self._context.database, self._context.store, faults, only_new=True):
            log.error("The stored file %s", problem)
