"""Hands a queue's tasks to workers. Which tasks are in flight is known in memory only, so a crash strands none."""

import logging
import threading
from abc import abstractmethod
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from functools import partial
from typing import Generic, TypeVar

from sqlalchemy.orm import Session

from daemon.context import Context
from daemon.jobs.scheduler import Job, Stage
from daemon.runtime.logs import describe
from daemon.workers.base import Unavailable, Worker, WorkFailed
from daemon.workers.faults import FailureHistory
from db.errors import is_outage
from db.queues import tasks

log = logging.getLogger(__name__)

Claim = TypeVar("Claim")

LONGEST_WAIT = timedelta(minutes=1)


class Dispatcher(Stage, Generic[Claim]):
    stage: str  # a key of `db.queues.tasks.KINDS`

    def __init__(self, context: Context) -> None:
        self.context = context
        self._jobs: dict[Worker, Job] = {}
        self._histories: dict[Worker, FailureHistory] = {}
        self._in_flight: set[int] = set()
        self._lock = threading.Lock()

    @abstractmethod
    def claim(self, session: Session, worker: Worker, in_flight: Collection[int]) -> tuple[list[int], Claim] | None:
        """The ids of the next tasks, and what `perform` needs for them."""

    @abstractmethod
    def perform(self, worker: Worker, claim: Claim) -> Callable[[], object]:
        """Has the worker do the tasks. What it returns records them as done."""

    def tests_worker(self, worker: Worker) -> bool:
        """Whether what it has just performed would have failed on a faulty machine."""
        return True

    def add_worker(self, worker: Worker) -> None:
        self._histories[worker] = FailureHistory()
        self._jobs[worker] = self.context.scheduler.add(f"Worker {worker.name}", partial(self._work, worker))

    def remove_worker(self, worker: Worker) -> None:
        self._jobs.pop(worker).cancel()
        del self._histories[worker]

    def trouble(self) -> str | None:
        """Why no worker would do a new task, if none would."""
        histories = dict(self._histories)
        troubles = [
            (worker in histories and histories[worker].machine_fault) or job.trouble or (None if worker.usable else "")
            for worker, job in list(self._jobs.items())
        ]
        if None in troubles:
            return None
        return f"No {self.stage} worker is ready. {next(filter(None, troubles), '')}".strip()

    def wake(self) -> None:
        """One idle worker, which wakes the next if it finds work; or, with none idle, all as they finish."""
        jobs = [job for worker, job in list(self._jobs.items()) if worker.usable]
        for job in [job for job in jobs if not job.busy][:1] or jobs:
            job.wake()

    def _work(self, worker: Worker) -> None:
        """Each outcome is recorded on a second thread, while the worker does the next."""
        history = self._histories.get(worker) or FailureHistory()
        with ThreadPoolExecutor(1, "record") as recorder:
            recording = recorder.submit(lambda: None)
            while claimed := self._take(worker):
                ids, claim = claimed
                try:
                    self.wake()
                    record = self.perform(worker, claim)
                except Exception as error:
                    is_machines = isinstance(error, WorkFailed) and history.note_failure(ids, error)
                    self._settle(ids, partial(_raise, error), is_machines)
                    if is_machines:  # the job pauses, and so leaves the queue to any sound worker
                        raise
                else:
                    if self.tests_worker(worker):
                        history.note_success(ids)
                    before, recording = recording, recorder.submit(self._settle, ids, record)
                    before.result()
            recording.result()

    def _take(self, worker: Worker) -> tuple[list[int], Claim] | None:
        if self.context.scheduler.stopping.is_set():
            return None
        worker.prepare()
        with self._lock, self.context.database.read() as session:
            if claimed := self.claim(session, worker, self._in_flight):
                self._in_flight.update(claimed[0])
            return claimed

    def _settle(self, ids: list[int], record: Callable[[], object], is_machines: bool = False) -> None:
        try:
            record()
        except Exception as error:
            if isinstance(error, Unavailable) or is_outage(error):
                raise  # not the image's fault, so it does not count as a try
            if not self.context.scheduler.stopping.is_set():
                self._count_failure(ids, error, None if is_machines else tasks.MOST_TRIES)
        finally:
            with self._lock:
                self._in_flight.difference_update(ids)

    def _count_failure(self, ids: list[int], error: Exception, most_tries: int | None) -> None:
        reason = describe(error)
        log.warning("A task failed (%s %s): %s", self.stage, ids, reason, exc_info=not isinstance(error, WorkFailed))
        self.context.monitor.failures.labels(self.stage).inc()
        with self.context.database.write() as session:
            tasks.fail(session, tasks.KINDS[self.stage], ids, reason, LONGEST_WAIT, most_tries)


def _raise(error: Exception) -> None:
    raise error
