"""Compares each photo with its eye's history."""

from daemon.context import Context
from daemon.jobs.scheduler import Stage
from daemon.verdicts.refresh import refresh
from db.history import eyes


class Comparer(Stage):
    def __init__(self, context: Context) -> None:
        self._context = context
        self._job = context.scheduler.add("Comparison", self._refresh)

    def wake(self) -> None:
        self._job.wake()

    def _refresh(self) -> None:
        context = self._context
        with context.database.read() as session:
            outdated = eyes.outdated(session)
        for eye in outdated:
            with context.monitor.seconds.labels("compare").time():
                refresh(context.database, eye.id, context.toolkit.compare, context.toolkit.compare_lesions)
            self.wake_next()
        if outdated:
            self.wake()
        else:  # a result that belongs to no eye is reported at once
            self.wake_next()
