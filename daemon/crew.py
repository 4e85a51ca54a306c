"""Hands a queue's tasks to workers. Which tasks are in flight is known in memory only, so a crash strands none."""

import logging
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Generic, TypeVar

from sqlalchemy.exc import InterfaceError, OperationalError
from sqlalchemy.orm import Session

from daemon.chores import Chore, Chores
from daemon.logs import describe
from daemon.monitor import Monitor
from daemon.settings import Settings
from daemon.store import Store
from daemon.workers.base import Unavailable, Worker, WorkFailed
from daemon.workers.tasks import Toolkit
from db import tasks
from db.database import Database

log = logging.getLogger(__name__)

Claim = TypeVar("Claim")


@dataclass(frozen=True)
class Site:
    """What every part of the running service shares."""

    settings: Settings
    database: Database
    store: Store
    monitor: Monitor
    chores: Chores
    toolkit: Toolkit


class Crew(ABC, Generic[Claim]):
    stage: str  # a key of `db.tasks.KINDS`

    def __init__(self, site: Site) -> None:
        self.site = site
        self._lanes: dict[Worker, Chore] = {}
        self._in_flight: set[int] = set()
        self._lock = threading.Lock()

    @abstractmethod
    def claim(self, session: Session, worker: Worker, in_flight: Collection[int]) -> tuple[list[int], Claim] | None:
        """The ids of the next tasks, and what `perform` needs for them."""

    @abstractmethod
    def perform(self, worker: Worker, claim: Claim) -> Callable[[], object]:
        """Has the worker do the tasks. What it returns records them as done."""

    def enlist(self, worker: Worker) -> None:
        self._lanes[worker] = self.site.chores.add(f"Worker {worker.name}", partial(self._work, worker))

    def dismiss(self, worker: Worker) -> None:
        self._lanes.pop(worker).cancel()

    def is_manned(self) -> bool:
        return any(worker.usable for worker in list(self._lanes))

    def wake(self) -> None:
        """One idle worker, which wakes the next if it finds work; or, with none idle, all as they finish."""
        lanes = [lane for worker, lane in list(self._lanes.items()) if worker.usable]
        for lane in [lane for lane in lanes if not lane.busy][:1] or lanes:
            lane.wake()

    def _work(self, worker: Worker) -> None:
        """Each outcome is recorded on a second thread, while the worker does the next."""
        with ThreadPoolExecutor(1, "record") as clerk:
            recording = clerk.submit(lambda: None)
            while claimed := self._take(worker):
                ids, claim = claimed
                try:
                    self.wake()
                    record = self.perform(worker, claim)
                except Exception as error:
                    self._settle(ids, partial(_raise, error))
                else:
                    before, recording = recording, clerk.submit(self._settle, ids, record)
                    before.result()
            recording.result()

    def _take(self, worker: Worker) -> tuple[list[int], Claim] | None:
        if self.site.chores.stopping.is_set():
            return None
        worker.prepare()
        with self._lock, self.site.database.read() as session:
            if claimed := self.claim(session, worker, self._in_flight):
                self._in_flight.update(claimed[0])
            return claimed

    def _settle(self, ids: list[int], record: Callable[[], object]) -> None:
        try:
            record()
        except (Unavailable, OperationalError, InterfaceError):
            raise  # not the image's fault, so it does not count as a try
        except Exception as error:
            if not self.site.chores.stopping.is_set():
                self._count_failure(ids, error)
        finally:
            with self._lock:
                self._in_flight.difference_update(ids)

    def _count_failure(self, ids: list[int], error: Exception) -> None:
        reason = describe(error)
        log.warning("A task failed (%s %s): %s", self.stage, ids, reason, exc_info=not isinstance(error, WorkFailed))
        self.site.monitor.failures.labels(self.stage).inc()
        with self.site.database.write() as session:
            tasks.fail(session, tasks.KINDS[self.stage], ids, reason)


def _raise(error: Exception) -> None:
    raise error
