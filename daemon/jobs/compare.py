"""Compares each photo with its eye's history."""

import logging
from datetime import datetime, timedelta

from sqlalchemy import update

from daemon.context import Context
from daemon.jobs.scheduler import Stage
from daemon.runtime.logs import describe
from daemon.verdicts.refresh import refresh
from db.clock import now
from db.errors import is_outage
from db.history import eyes
from db.models import EyeHistory

log = logging.getLogger(__name__)

RETRY_AFTER = timedelta(minutes=1)


class Comparer(Stage):
    def __init__(self, context: Context) -> None:
        self._context = context
        self._failure: tuple[datetime, str] | None = None
        self._job = context.scheduler.add("Comparison", self._refresh)

    def wake(self) -> None:
        self._job.wake()

    def trouble(self) -> str | None:
        """For as long as an eye keeps failing."""
        return self._failure[1] if self._failure and now() - self._failure[0] < 2 * RETRY_AFTER else None

    def _refresh(self) -> None:
        context = self._context
        with context.database.read() as session:
            outdated = eyes.outdated(session)
        for eye in outdated:
            try:
                with context.monitor.seconds.labels("compare").time():
                    refresh(context.database, eye.id, context.toolkit.compare, context.toolkit.compare_lesions)
            except Exception as error:
                if is_outage(error):
                    raise
                self._postpone(eye.id, error)
            self.wake_next()
        if outdated:
            self.wake()
        else:  # a result that belongs to no eye is reported at once
            self.wake_next()

    def _postpone(self, eye_id: int, error: Exception) -> None:
        """So that it holds up no other eye."""
        self._failure = now(), f"The photos of eye {eye_id} cannot be compared: {describe(error)}"
        log.error("%s", self._failure[1], exc_info=error)
        with self._context.database.write() as session:
            session.execute(update(EyeHistory).filter_by(id=eye_id).values(refresh_at=now() + RETRY_AFTER))
