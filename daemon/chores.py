"""Background jobs on APScheduler. Each runs when it is woken, and on a timer for what other processes queue."""

import logging
import threading
import time
from collections.abc import Callable
from datetime import UTC, tzinfo
from weakref import WeakSet

from apscheduler.executors.pool import ThreadPoolExecutor
from apscheduler.schedulers.background import BackgroundScheduler
from apscheduler.triggers.base import BaseTrigger
from apscheduler.triggers.interval import IntervalTrigger

from daemon.logs import describe
from daemon.problem import Problem
from db.errors import DatabaseError

log = logging.getLogger(__name__)

MOST_THREADS = 512  # made on demand: one for each worker, and a handful more


class Chore:
    """Never runs twice at once, and never misses a wake-up that comes while it runs."""

    def __init__(self, chores: "Chores", name: str, function: Callable[[], object], trigger: BaseTrigger) -> None:
        self.name = name
        self.busy = False
        self._chores = chores
        self._function = function
        self._again = False
        self._lock = threading.Lock()
        self._trouble: str | None = None
        self._timer = chores.scheduler.add_job(self._tick, trigger, name=name)

    def wake(self) -> None:
        if self._begin():
            self._chores.scheduler.add_job(self._run, name=self.name)

    def cancel(self) -> None:
        self._timer.remove()

    def _tick(self) -> None:
        if self._begin():
            self._run()

    def _begin(self) -> bool:
        with self._lock:
            self._again = True
            if self.busy or self._chores.stopping.is_set():
                return False
            self.busy = True
            return True

    def _run(self) -> None:
        while self._goes_on():
            try:
                self._function()
                self._trouble = None
            except Exception as error:  # the work is still in the database, for the next turn
                if (trouble := describe(error)) != self._trouble and not self._chores.stopping.is_set():
                    expected = isinstance(error, Problem | DatabaseError | OSError)
                    log.error("%s is held up: %s", self.name, trouble, exc_info=not expected)
                self._trouble = trouble

    def _goes_on(self) -> bool:
        with self._lock:
            self.busy, self._again = self._again and not self._chores.stopping.is_set(), False
            return self.busy


class Chores:
    def __init__(self, zone: tzinfo) -> None:
        self.stopping = threading.Event()
        self.scheduler = BackgroundScheduler(
            timezone=zone,
            executors={"default": ThreadPoolExecutor(MOST_THREADS)},
            job_defaults={"coalesce": True, "misfire_grace_time": None, "max_instances": MOST_THREADS},
        )
        self._all: WeakSet[Chore] = WeakSet()

    def add(self, name: str, function: Callable[[], object], every_seconds: float = 1) -> Chore:
        return self.add_at(name, function, IntervalTrigger(seconds=every_seconds, timezone=UTC))

    def add_at(self, name: str, function: Callable[[], object], trigger: BaseTrigger) -> Chore:
        """The chore also runs once at the start."""
        chore = Chore(self, name, function, trigger)
        self._all.add(chore)
        chore.wake()
        return chore

    def start(self) -> None:
        self.scheduler.start()

    def stop(self, patience_seconds: float) -> None:
        """Lets work that is under way finish, within reason."""
        self.stopping.set()
        if not self.scheduler.running:
            return
        deadline = time.monotonic() + patience_seconds
        while any(chore.busy for chore in list(self._all)) and time.monotonic() < deadline:
            time.sleep(0.02)
        self.scheduler.shutdown(wait=False)
