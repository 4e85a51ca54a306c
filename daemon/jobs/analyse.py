"""Dispatches pending runs in batches, and records their results."""

import logging
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial

from sqlalchemy.orm import Session

from daemon.analysis.rows import anatomy_in
from daemon.context import Context
from daemon.jobs.dispatcher import Batch, Dispatcher
from daemon.review.trace import keep_corrections
from daemon.runtime.store import DamagedFile
from daemon.workers import tasks
from daemon.workers.base import Worker
from daemon.workers.tasks import PackedAnalysis
from db import broken_files
from db.queues import runs
from db.queues.runs import QueuedImage
from db.results import current_result
from db.terms import Priority
from pipeline.fingerprint import differs_in_lesions_only

log = logging.getLogger(__name__)

CPU_BATCH = 2
"""A CPU gains little from more, and a live image may have to wait for one batch."""
BACKLOG_BATCH = 6
GPU_BATCH = 32


Outcome = tuple[QueuedImage, PackedAnalysis | DamagedFile]


class AnalysisDispatcher(Dispatcher[QueuedImage, Outcome]):
    stage = "analysis"

    def __init__(self, context: Context, is_night: Callable[[], bool]) -> None:
        super().__init__(context)
        self.fingerprint = context.toolkit.fingerprint()
        self._is_night = is_night
        self.highest, self.lowest = Priority.LIVE, Priority.NIGHTLY  # of the runs that it takes
        self.task = partial(tasks.analyse, context.toolkit, self.fingerprint, files=())

    def claim(self, session: Session, worker: Worker, in_flight: Collection[int]) -> Batch[QueuedImage] | None:
        size = self.context.settings.batch_size or (GPU_BATCH if worker.allocation.on_gpu else CPU_BATCH)
        if worker.allocation.for_backlog and not self.context.settings.batch_size:
            waiting = self.next_batch(session, 4 * BACKLOG_BATCH, in_flight)
            jobs = waiting[: max(1, len(waiting) // 4)]  # fewer towards the end, so that the workers end together
        else:
            jobs = self.next_batch(session, size, in_flight)
        if not jobs:
            return None
        return Batch({job.run_id: job for job in jobs}, jobs[0].priority <= Priority.PRIOR, jobs[0].failures > 0)

    def next_batch(self, session: Session, size: int, in_flight: Collection[int] = ()) -> list[QueuedImage]:
        lowest = min(self.lowest, Priority.NIGHTLY if self._is_night() else Priority.BACKLOG)
        return runs.next_batch(session, size, lowest, in_flight, self.highest)

    def perform(self, worker: Worker, batch: Batch[QueuedImage]) -> dict[int, Outcome]:
        jobs = batch.tasks.values()
        log.debug("Worker %s takes %d images", worker.name, len(jobs))
        task = partial(self.task, worker.allocation, files=[self._load(worker, job) for job in jobs])
        timeout = self.context.settings.analysis_timeout_seconds
        return {job.run_id: (job, each) for job, each in zip(jobs, worker.run(task, timeout), strict=True)}

    def tests_worker(self, outcomes: Collection[Outcome]) -> bool:
        return any(isinstance(each, PackedAnalysis) and each.seconds for _, each in outcomes)

    def _load(self, worker: Worker, job: QueuedImage) -> tasks.StoredFile:
        path = self.context.store.image_path(job.sha256)
        try:
            loaded = worker.load(path)
        except OSError:  # the worker's check then names the file
            loaded = b""
        file = tasks.StoredFile(path, loaded if isinstance(loaded, bytes) else None, job.side)
        if not differs_in_lesions_only(job.fingerprint, self.fingerprint):
            return file
        with self.context.database.read() as session:
            row = current_result(session, job.image_id)
            return replace(file, earlier=anatomy_in(row, file.source)) if row else file

    def record(self, outcomes: Sequence[Outcome]) -> None:
        context = self.context
        done = [(job, each) for job, each in outcomes if isinstance(each, PackedAnalysis)]
        damaged = [(job, each) for job, each in outcomes if isinstance(each, DamagedFile)]
        with context.monitor.seconds.labels("record").time(), context.database.write() as session:
            keep_corrections(session, runs.record(session, {job.run_id: each.rows for job, each in done}))
            for job, error in damaged:
                runs.set_aside(session, job.run_id, str(error))
                broken_files.mark(session, "image", job.image_id, str(error))
        for job, analysis in done:
            self._note(job, analysis)
        for job, error in damaged:
            log.error("Image %d: %s", job.image_id, error)
            context.monitor.failures.labels(self.stage).inc()

    def _note(self, job: QueuedImage, analysis: PackedAnalysis) -> None:
        status, reason = analysis.rows.columns["status"], analysis.rows.columns["reason"]
        level = logging.INFO if job.priority == Priority.LIVE else logging.DEBUG
        log.log(level, "Image %d: %s%s", job.image_id, status, f". {reason}" if reason else "")
        self.context.monitor.analysed.labels(status).inc()
        for stage, seconds in analysis.seconds.items():
            self.context.monitor.seconds.labels(stage).observe(seconds)
