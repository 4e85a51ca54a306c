"""Hands a queue's tasks to workers. Which tasks are in flight is known in memory only, so a crash strands none."""

import logging
import threading
from abc import ABC, abstractmethod
from collections.abc import Collection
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
    def perform(self, worker: Worker, claim: Claim) -> None:
        """Does the tasks and records them as done."""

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
        while not self.site.chores.stopping.is_set():
            worker.prepare()
            with self._lock, self.site.database.read() as session:
                claimed = self.claim(session, worker, self._in_flight)
                if claimed is None:
                    return
                ids, claim = claimed
                self._in_flight.update(ids)
            try:
                self.wake()
                self._attempt(worker, ids, claim)
            finally:
                with self._lock:
                    self._in_flight.difference_update(ids)

    def _attempt(self, worker: Worker, ids: list[int], claim: Claim) -> None:
        try:
            self.perform(worker, claim)
        except (Unavailable, OperationalError, InterfaceError):
            raise  # not the image's fault, so it does not count as a try
        except Exception as error:
            if self.site.chores.stopping.is_set():
                return
            reason = describe(error)
            log.warning(
                "A task failed (%s %s): %s", self.stage, ids, reason, exc_info=not isinstance(error, WorkFailed)
            )
            self.site.monitor.failures.labels(self.stage).inc()
            with self.site.database.write() as session:
                tasks.fail(session, tasks.KINDS[self.stage], ids, reason)
