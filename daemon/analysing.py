"""Dispatches pending runs in batches, and records their results."""

import logging
from collections.abc import Callable, Collection
from functools import partial

from sqlalchemy.orm import Session

from daemon.cores import CORES_A_WORKER, usable_cores
from daemon.crew import Crew, Site
from daemon.outcome import Analysis
from daemon.records import to_row
from daemon.rush import Rush
from daemon.workers import tasks
from daemon.workers.base import Worker
from db import runs
from db.runs import Job
from db.terms import Priority
from pipeline.results import Result

log = logging.getLogger(__name__)

CPU_BATCH = 2
"""A CPU gains little from more, and a live image may have to wait for one batch."""
GPU_BATCH = 32


class Analysts(Crew[list[Job]]):
    stage = "analysis"

    def __init__(self, site: Site, is_night: Callable[[], bool], on_recorded: Callable[[], None]) -> None:
        super().__init__(site)
        self.fingerprint = site.toolkit.fingerprint()
        self.rush = Rush()
        self._shares_cores = not site.settings.cluster and usable_cores() <= CORES_A_WORKER
        self._is_night = is_night
        self._on_recorded = on_recorded
        self.task = partial(tasks.analyse, site.toolkit, self.fingerprint, files=())

    def claim(self, session: Session, worker: Worker, in_flight: Collection[int]) -> tuple[list[int], list[Job]] | None:
        size = self.site.settings.batch_size or (GPU_BATCH if worker.seat.on_gpu else CPU_BATCH)
        jobs = runs.next_batch(session, size, Priority.NIGHTLY if self._is_night() else Priority.BACKLOG, in_flight)
        return ([job.run_id for job in jobs], jobs) if jobs else None

    def perform(self, worker: Worker, claim: list[Job]) -> Callable[[], None]:
        site = self.site
        if self._shares_cores:
            self.rush.sit_out()
        log.debug("Worker %s takes %d images", worker.name, len(claim))
        files = [worker.load(site.store.image_path(job.sha256)) for job in claim]
        timeout = site.settings.analysis_timeout_seconds
        return partial(self._record, claim, worker.run(partial(self.task, worker.seat, files=files), timeout))

    def _record(self, claim: list[Job], analyses: list[Analysis]) -> None:
        site = self.site
        with site.monitor.seconds.labels("record").time():
            rows = [to_row(analysis, self.fingerprint) for analysis in analyses]
            with site.database.write() as session:
                for job, row in zip(claim, rows, strict=True):
                    runs.record(session, job.run_id, row)
        self._on_recorded()
        for job, analysis in zip(claim, analyses, strict=True):
            self._note(job, analysis.result)

    def _note(self, job: Job, result: Result) -> None:
        level = logging.INFO if job.priority == Priority.LIVE else logging.DEBUG
        log.log(level, "Image %d: %s%s", job.image_id, result.status, f". {result.reason}" if result.reason else "")
        self.site.monitor.analysed.labels(result.status).inc()
        for stage, seconds in result.seconds.items():
            self.site.monitor.seconds.labels(stage).observe(seconds)
