"""Dispatches pending runs in batches, and records their results."""

import logging
from collections.abc import Callable, Collection
from functools import partial

from sqlalchemy.orm import Session

from daemon.analysis.result import Analysis
from daemon.analysis.rows import to_row
from daemon.context import Context
from daemon.jobs.dispatcher import Dispatcher
from daemon.workers import tasks
from daemon.workers.base import Worker
from db.queues import runs
from db.queues.runs import QueuedImage
from db.terms import Priority
from pipeline.results import Result

log = logging.getLogger(__name__)

CPU_BATCH = 2
"""A CPU gains little from more, and a live image may have to wait for one batch."""
GPU_BATCH = 32


class AnalysisDispatcher(Dispatcher[list[QueuedImage]]):
    stage = "analysis"

    def __init__(self, context: Context, is_night: Callable[[], bool]) -> None:
        super().__init__(context)
        self.fingerprint = context.toolkit.fingerprint()
        self._is_night = is_night
        self.task = partial(tasks.analyse, context.toolkit, self.fingerprint, files=())

    def claim(
        self, session: Session, worker: Worker, in_flight: Collection[int]
    ) -> tuple[list[int], list[QueuedImage]] | None:
        size = self.context.settings.batch_size or (GPU_BATCH if worker.allocation.on_gpu else CPU_BATCH)
        jobs = runs.next_batch(session, size, Priority.NIGHTLY if self._is_night() else Priority.BACKLOG, in_flight)
        return ([job.run_id for job in jobs], jobs) if jobs else None

    def perform(self, worker: Worker, claim: list[QueuedImage]) -> Callable[[], None]:
        context = self.context
        log.debug("Worker %s takes %d images", worker.name, len(claim))
        files = [worker.load(context.store.image_path(job.sha256)) for job in claim]
        timeout = context.settings.analysis_timeout_seconds
        return partial(self._record, claim, worker.run(partial(self.task, worker.allocation, files=files), timeout))

    def _record(self, claim: list[QueuedImage], analyses: list[Analysis]) -> None:
        context = self.context
        with context.monitor.seconds.labels("record").time():
            rows = [to_row(analysis, self.fingerprint) for analysis in analyses]
            with context.database.write() as session:
                for job, row in zip(claim, rows, strict=True):
                    runs.record(session, job.run_id, row)
        self.wake_next()
        for job, analysis in zip(claim, analyses, strict=True):
            self._note(job, analysis.result)

    def _note(self, job: QueuedImage, result: Result) -> None:
        level = logging.INFO if job.priority == Priority.LIVE else logging.DEBUG
        log.log(level, "Image %d: %s%s", job.image_id, result.status, f". {result.reason}" if result.reason else "")
        self.context.monitor.analysed.labels(result.status).inc()
        for stage, seconds in result.seconds.items():
            self.context.monitor.seconds.labels(stage).observe(seconds)
