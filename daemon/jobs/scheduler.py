"""Background jobs on APScheduler. Each runs when it is woken, and on a timer for what other processes queue."""

import logging
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, tzinfo

from apscheduler.executors.debug import DebugExecutor as InlineExecutor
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

    following: Sequence[Stage] = ()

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

    def __init__(self, scheduler: Scheduler, name: str, function: Callable[[], object]) -> None:
        self.name = name
        self.busy = False
        self.trouble: str | None = None  # why its last turn failed
        self._scheduler = scheduler
        self._function = function
        self._again = self._cancelled = False
        self._lock = threading.Lock()
        self._pause = 0.0
        self._paused_until = 0.0

    def wake(self) -> None:
        if self._begin():
            self._scheduler.threads.submit(self._run)

    def cancel(self) -> None:
        self.trouble, self._cancelled = None, True
        self._scheduler.remove(self)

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
                if (trouble := describe(error)) != self.trouble and not self._has_ended():
                    expected = isinstance(error, Problem | DatabaseError | OSError)
                    log.error("%s is held up: %s", self.name, trouble, exc_info=not expected)
                self.trouble, self._pause = trouble, min(LONGEST_PAUSE_SECONDS, 2 * self._pause or 1)
                self._paused_until = time.monotonic() + self._pause

    def _goes_on(self) -> bool:
        with self._lock:
            self.busy, self._again = self._again and self._may_run(), False
            return self.busy

    def _may_run(self) -> bool:
        return self._scheduler.is_running and not self._cancelled and time.monotonic() >= self._paused_until

    def _has_ended(self) -> bool:
        return self._cancelled or self._scheduler.stopping.is_set()


def troubles(jobs: Iterable[Job]) -> list[str]:
    return sorted({f"{job.name} is held up: {job.trouble}" for job in jobs if job.trouble})


class Scheduler:
    """Jobs of one interval share a timer, since timers are most of what an idle daemon spends."""

    def __init__(self, zone: tzinfo) -> None:
        self.stopping = threading.Event()
        self.threads = ThreadPoolExecutor(MOST_THREADS, "job")
        self._timers = BackgroundScheduler(
            timezone=zone,
            executors={"default": InlineExecutor()},  # a timer only wakes its jobs
            job_defaults={"coalesce": True, "misfire_grace_time": None},
        )
        self._timer_of: dict[Job, Hashable] = {}
        self._known: set[Hashable] = set()

    @property
    def is_running(self) -> bool:
        return bool(self._timers.running) and not self.stopping.is_set()

    def add(self, name: str, function: Callable[[], object], every_seconds: float = 1) -> Job:
        return self.add_at(name, function, IntervalTrigger(seconds=every_seconds, timezone=UTC))

    def add_at(self, name: str, function: Callable[[], object], trigger: BaseTrigger) -> Job:
        """The job also runs once at the start."""
        job = Job(self, name, function)
        timer = self._timer_of[job] = trigger.interval if isinstance(trigger, IntervalTrigger) else trigger
        if timer not in self._known:
            self._known.add(timer)
            self._timers.add_job(self._tick, trigger, [timer])
        job.wake()
        return job

    def remove(self, job: Job) -> None:
        del self._timer_of[job]

    def jobs(self) -> list[Job]:
        return list(self._timer_of)

    def start(self) -> None:
        self._timers.start()
        for job in self.jobs():
            job.wake()

    def stop(self, patience_seconds: float) -> None:
        """Lets work that is under way finish, within reason."""
        self.stopping.set()
        if not self._timers.running:
            return
        deadline = time.monotonic() + patience_seconds
        while any(job.busy for job in self.jobs()) and time.monotonic() < deadline:
            time.sleep(0.02)
        self._timers.shutdown(wait=False)

    def _tick(self, timer: Hashable) -> None:
        for job, own in self._timer_of.copy().items():
            if own == timer:
                job.wake()
