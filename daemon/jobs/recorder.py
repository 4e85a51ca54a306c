"""Gathers workers' outcomes, since many cost little more to record than one. A crash only has them done again."""

import threading
from collections.abc import Callable
from itertools import islice

from daemon.jobs.scheduler import Scheduler

HOLD_SECONDS = 5
MOST_AT_ONCE = 32
"""Receipt waits for the transaction."""
MOST_WAITING = 256


class Recorder[Outcome]:
    """It records on a thread of its own, while the workers go on."""

    def __init__(self, scheduler: Scheduler, name: str, record: Callable[[dict[int, Outcome]], None]) -> None:
        self._record = record
        self._waiting: dict[int, Outcome] = {}  # by task
        self._lock, self._recording = threading.Lock(), threading.Lock()
        self._job = scheduler.add(name, self._flush, HOLD_SECONDS)

    def add(self, outcomes: dict[int, Outcome], is_urgent: bool) -> None:
        with self._lock:
            self._waiting = outcomes | self._waiting if is_urgent else self._waiting | outcomes
        if is_urgent or len(self._waiting) >= MOST_AT_ONCE:
            self.hurry()

    def hurry(self) -> None:
        if self._waiting:
            self._job.wake()

    def catch_up(self) -> None:
        """Holds a worker back while too much is waiting, or recording fails. Raises what that raises."""
        if len(self._waiting) >= MOST_WAITING or self._job.trouble:
            self._flush()

    def _flush(self) -> None:
        with self._recording:
            left = len(self._waiting)
            while left > 0:
                with self._lock:
                    first = {key: self._waiting.pop(key) for key in list(islice(self._waiting, MOST_AT_ONCE))}
                self._record(first)
                left -= MOST_AT_ONCE
