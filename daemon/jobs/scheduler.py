"""Background jobs on APScheduler. Each runs when it is woken, and on a timer for what other processes queue."""

import logging
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, tzinfo
from weakref import WeakSet

from apscheduler.executors.pool import ThreadPoolExecutor
from apscheduler.schedulers.background import BackgroundScheduler
from apscheduler.triggers.base import BaseTrigger
from apscheduler.triggers.interval import IntervalTrigger

from daemon.exceptions import Problem
from daemon.runtime.logs import describe
from db.errors import DatabaseError

log = logging.getLogger(__name__)

MOST_THREADS = 512  # made on demand: one for each worker, and a handful more
LONGEST_PAUSE_SECONDS = 15


class Stage(ABC):
    """One step of an image's way. Its work waits in the database, so a wake-up only saves waiting for the timer."""

    following: Sequence["Stage"] = ()

    @abstractmethod
    def wake(self) -> None:
        """There may be work for it."""

    def wake_next(self) -> None:
        for stage in self.following:
            stage.wake()


class Job:
    """Never runs twice at once, and never misses a wake-up that comes while it runs.

    After an error it pauses for 1, 2, 4 ... seconds, so that a lasting fault is not met at full speed.
    """

    def __init__(self, scheduler: "Scheduler", name: str, function: Callable[[], object], trigger: BaseTrigger) -> None:
        self.name = name
        self.busy = False
        self.trouble: str | None = None  # why its last turn failed
        self._scheduler = scheduler
        self._function = function
        self._again = False
        self._lock = threading.Lock()
        self._pause = 0.0
        self._paused_until = 0.0
        self._timer = scheduler.timers.add_job(self._tick, trigger, name=name)

    def wake(self) -> None:
        if self._begin():
            self._scheduler.timers.add_job(self._run, name=self.name)

    def cancel(self) -> None:
        self.trouble = None
        self._timer.remove()

    def _tick(self) -> None:
        if self._begin():
            self._run()

    def _begin(self) -> bool:
        with self._lock:
            self._again = True
            if self.busy or not self._may_run():
                return False
            self.busy = True
            return True

    def _run(self) -> None:
        while self._goes_on():
            try:
                self._function()
                self.trouble, self._pause = None, 0
            except Exception as error:  # the work is still in the database, for the next turn
                if (trouble := describe(error)) != self.trouble and not self._scheduler.stopping.is_set():
                    expected = isinstance(error, Problem | DatabaseError | OSError)
                    log.error("%s is held up: %s", self.name, trouble, exc_info=not expected)
                self.trouble, self._pause = trouble, min(LONGEST_PAUSE_SECONDS, 2 * self._pause or 1)
                self._paused_until = time.monotonic() + self._pause

    def _goes_on(self) -> bool:
        with self._lock:
            self.busy, self._again = self._again and self._may_run(), False
            return self.busy

    def _may_run(self) -> bool:
        return not self._scheduler.stopping.is_set() and time.monotonic() >= self._paused_until


def troubles(jobs: Iterable[Job]) -> list[str]:
    return sorted({f"{job.name} is held up: {job.trouble}" for job in jobs if job.trouble})


class Scheduler:
    def __init__(self, zone: tzinfo) -> None:
        self.stopping = threading.Event()
        self.timers = BackgroundScheduler(
            timezone=zone,
            executors={"default": ThreadPoolExecutor(MOST_THREADS)},
            job_defaults={"coalesce": True, "misfire_grace_time": None, "max_instances": MOST_THREADS},
        )
        self._all: WeakSet[Job] = WeakSet()

    def add(self, name: str, function: Callable[[], object], every_seconds: float = 1) -> Job:
        return self.add_at(name, function, IntervalTrigger(seconds=every_seconds, timezone=UTC))

    def add_at(self, name: str, function: Callable[[], object], trigger: BaseTrigger) -> Job:
        """The job also runs once at the start."""
        job = Job(self, name, function, trigger)
        self._all.add(job)
        job.wake()
        return job

    def jobs(self) -> list[Job]:
        return list(self._all)

    def start(self) -> None:
        self.timers.start()

    def stop(self, patience_seconds: float) -> None:
        """Lets work that is under way finish, within reason."""
        self.stopping.set()
        if not self.timers.running:
            return
        deadline = time.monotonic() + patience_seconds
        while any(job.busy for job in list(self._all)) and time.monotonic() < deadline:
            time.sleep(0.02)
        self.timers.shutdown(wait=False)
