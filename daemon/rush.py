"""On a small machine, analysis gives way to a sender who pushes faster than anything could be analysed."""

import time
from collections import deque
from collections.abc import Callable

ARRIVALS, WITHIN_SECONDS = 5, 0.15
LONGEST_WAIT_SECONDS = 3.0  # for each batch, so that reports still go out during a long migration
LOOK_SECONDS = 0.05


class Rush:
    def __init__(
        self, clock: Callable[[], float] = time.monotonic, sleep: Callable[[float], None] = time.sleep
    ) -> None:
        self._clock = clock
        self._sleep = sleep
        self._arrivals = deque([-float("inf")] * ARRIVALS, ARRIVALS)

    def note_arrival(self) -> None:
        self._arrivals.append(self._clock())

    def sit_out(self) -> None:
        deadline = self._clock() + LONGEST_WAIT_SECONDS
        while self._clock() < min(deadline, self._arrivals[0] + WITHIN_SECONDS):
            self._sleep(LOOK_SECONDS)
