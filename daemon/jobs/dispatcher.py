"""Hands a queue's tasks to workers. Which tasks are in flight is known in memory only, so a crash strands none."""

import logging
import threading
from abc import abstractmethod
from collections import deque
from collections.abc import Collection, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import partial

from sqlalchemy.orm import Session

from daemon.context import Context
from daemon.jobs.recorder import Recorder
from daemon.jobs.scheduler import Job, Stage
from daemon.runtime.logs import describe
from daemon.workers.base import Unavailable, Worker, WorkFailed
from daemon.workers.faults import FailureHistory
from db.errors import is_outage
from db.queues import tasks

log = logging.getLogger(__name__)


LONGEST_WAIT = timedelta(minutes=1)


@dataclass(frozen=True)
class Batch[Task]:
    tasks: dict[int, Task]  # by id
    is_urgent: bool = True  # otherwise its outcomes may wait, to be recorded with others
    has_failed: bool = False  # then it has its worker to itself, so that another failure is its own


class Dispatcher[Task, Outcome](Stage):
    stage: str  # in messages and metrics; a key of `db.queues.tasks.KINDS`, unless `count_failure` is overridden

    def __init__(self, context: Context) -> None:
        self.context = context
        self._jobs: dict[Worker, Job] = {}
        self._histories: dict[Worker, FailureHistory] = {}
        self._in_flight: set[int] = set()
        self._lock = threading.Lock()
        self._recorder: Recorder[Outcome] = Recorder(context.scheduler, f"Recording ({self.stage})", self._settle)

    @abstractmethod
    def claim(self, session: Session, worker: Worker, in_flight: Collection[int]) -> Batch[Task] | None:
        """The next tasks."""

    @abstractmethod
    def perform(self, worker: Worker, batch: Batch[Task]) -> dict[int, Outcome]:
        """Has the worker do them. One without an outcome stays in the queue."""

    @abstractmethod
    def record(self, outcomes: Sequence[Outcome]) -> None:
        """In one transaction."""

    def tests_worker(self, outcomes: Collection[Outcome]) -> bool:
        """Whether a faulty machine would have failed to give them."""
        return True

    def count_failure(self, session: Session, ids: Collection[int], reason: str, is_machines: bool) -> None:
        most_tries = None if is_machines else tasks.MOST_TRIES
        tasks.fail(session, tasks.KINDS[self.stage], ids, reason, LONGEST_WAIT, most_tries)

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
        """A GPU's worker is given its next batch while it does the last, and so never waits for the daemon."""
        history = self._histories.get(worker) or FailureHistory()
        given: deque[tuple[Batch[Task], Future[dict[int, Outcome]]]] = deque()
        with ThreadPoolExecutor(worker.allocation.batches_in_hand, "perform") as performers:
            try:
                while True:
                    while batch := self._take(worker, [each for each, _ in given]):
                        given.append((batch, performers.submit(self.perform, worker, batch)))
                        self.wake()
                    if not given:
                        return
                    if not self._collect(history, *given.popleft()):
                        self._give_up(given)
            finally:
                self._give_up(given)
                self._recorder.hurry()

    def _take(self, worker: Worker, in_hand: Sequence[Batch[Task]]) -> Batch[Task] | None:
        is_full = len(in_hand) == worker.allocation.batches_in_hand or any(each.has_failed for each in in_hand)
        if is_full or self.context.scheduler.stopping.is_set():
            return None
        if not in_hand:
            worker.prepare()
        self._recorder.catch_up()
        with self._lock:
            with self.context.database.read() as session:  # ending it can fail too, so nothing is marked before
                batch = self.claim(session, worker, self._in_flight)
            if batch is None or (batch.has_failed and in_hand):
                return None
            self._in_flight.update(batch.tasks)
            return batch

    def _collect(self, history: FailureHistory, batch: Batch[Task], performing: Future[dict[int, Outcome]]) -> bool:
        """Whether the worker succeeded."""
        outcomes: dict[int, Outcome] = {}
        try:
            outcomes = performing.result()
        except Exception as error:
            is_machines = isinstance(error, WorkFailed) and history.note_failure(batch.tasks, error)
            self._fail(batch.tasks, error, is_machines)
            if is_machines:  # the job pauses, and so leaves the queue to any sound worker
                raise
            return False
        finally:
            self._release(batch.tasks.keys() - outcomes.keys())
        if self.tests_worker(outcomes.values()):
            history.note_success(outcomes)
        self._recorder.add(outcomes, batch.is_urgent)
        return True

    def _give_up(self, given: deque[tuple[Batch[Task], Future[dict[int, Outcome]]]]) -> None:
        """What waited behind a batch that failed is not to blame."""
        while given:
            batch, performing = given.popleft()
            with suppress(Exception):
                performing.result()
            self._release(batch.tasks)

    def _settle(self, outcomes: dict[int, Outcome]) -> None:
        try:
            self._record_or_fail(outcomes)
        finally:
            self._release(outcomes)
        self.wake_next()

    def _record_or_fail(self, outcomes: dict[int, Outcome]) -> None:
        try:
            self.record(list(outcomes.values()))
        except Exception as error:
            if len(outcomes) == 1 or _is_no_tasks_fault(error):
                self._fail(outcomes, error)
                return
            for task_id, outcome in outcomes.items():  # so that only the one at fault fails
                self._record_or_fail({task_id: outcome})

    def _release(self, ids: Collection[int]) -> None:
        with self._lock:
            self._in_flight.difference_update(ids)

    def _fail(self, ids: Collection[int], error: Exception, is_machines: bool = False) -> None:
        if _is_no_tasks_fault(error):
            raise error  # so it does not count as a try
        if self.context.scheduler.stopping.is_set():
            return
        reason, is_unforeseen = describe(error), not isinstance(error, WorkFailed)
        log.warning("A task failed (%s %s): %s", self.stage, list(ids), reason, exc_info=is_unforeseen)
        self.context.monitor.failures.labels(self.stage).inc()
        with self.context.database.write() as session:
            self.count_failure(session, list(ids), reason, is_machines)


def _is_no_tasks_fault(error: Exception) -> bool:
    return isinstance(error, Unavailable) or is_outage(error)
