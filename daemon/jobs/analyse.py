"""Dispatches pending runs in batches, and records their results."""

import logging
from collections.abc import Callable, Collection
from functools import partial

from sqlalchemy.orm import Session

from daemon.analysis.result import Analysis
from daemon.analysis.rows import to_row
from daemon.context import Context
from daemon.jobs.dispatcher import Dispatcher
from daemon.review.trace import keep_correction
from daemon.runtime.store import DamagedFile
from daemon.workers import tasks
from daemon.workers.base import Worker
from db import broken_files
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
        self._used_networks: dict[str, bool] = {}  # in each worker's last batch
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
        files = [self._load(worker, job) for job in claim]
        timeout = context.settings.analysis_timeout_seconds
        outcomes = worker.run(partial(self.task, worker.allocation, files=files), timeout)
        self._used_networks[worker.name] = any(isinstance(each, Analysis) and each.result.seconds for each in outcomes)
        return partial(self._record, claim, outcomes)

    def tests_worker(self, worker: Worker) -> bool:
        return self._used_networks.pop(worker.name)

    def _load(self, worker: Worker, job: QueuedImage) -> tasks.StoredFile:
        path = self.context.store.image_path(job.sha256)
        try:
            loaded = worker.load(path)
        except OSError:  # the worker's check then names the file
            loaded = b""
        return tasks.StoredFile(path, loaded if isinstance(loaded, bytes) else None, job.side)

    def _record(self, claim: list[QueuedImage], outcomes: list[Analysis | DamagedFile]) -> None:
        context = self.context
        done = [(job, each) for job, each in zip(claim, outcomes, strict=True) if isinstance(each, Analysis)]
        damaged = [(job, each) for job, each in zip(claim, outcomes, strict=True) if isinstance(each, DamagedFile)]
        with context.monitor.seconds.labels("record").time():
            rows = [(job, to_row(analysis, self.fingerprint)) for job, analysis in done]
            with context.database.write() as session:
                for job, row in rows:
                    if runs.record(session, job.run_id, row):
                        keep_correction(session, row)
                for job, error in damaged:
                    runs.set_aside(session, job.run_id, str(error))
                    broken_files.mark(session, "image", job.image_id, str(error))
        self.wake_next()
        for job, analysis in done:
            self._note(job, analysis.result)
        for job, error in damaged:
            log.error("Image %d: %s", job.image_id, error)
            context.monitor.failures.labels(self.stage).inc()

    def _note(self, job: QueuedImage, result: Result) -> None:
        level = logging.INFO if job.priority == Priority.LIVE else logging.DEBUG
        log.log(level, "Image %d: %s%s", job.image_id, result.status, f". {result.reason}" if result.reason else "")
        self.context.monitor.analysed.labels(result.status).inc()
        for stage, seconds in result.seconds.items():
            self.context.monitor.seconds.labels(stage).observe(seconds)
