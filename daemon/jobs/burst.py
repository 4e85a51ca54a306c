"""Tells when images arrive faster than they could be analysed, so that analysis can leave the processor to receipt."""

import threading
from collections import deque
from math import inf
from time import monotonic

ARRIVALS, WITHIN_SECONDS = 8, 0.2
"""No camera sends at this rate, and one study is too short."""
LONGEST_WAIT_SECONDS = 3
"""For each batch, so that analysis goes on while an archive is pushed."""


class Burst:
    def __init__(self) -> None:
        self._arrivals = deque([-inf] * ARRIVALS, ARRIVALS)

    def note_arrival(self) -> None:
        self._arrivals.append(monotonic())

    def seconds_left(self) -> float:
        """Unless more arrive."""
        return max(0, self._arrivals[0] + WITHIN_SECONDS - monotonic())

    def wait(self, stopping: threading.Event) -> None:
        deadline = monotonic() + LONGEST_WAIT_SECONDS
        while (left := min(self.seconds_left(), deadline - monotonic())) > 0 and not stopping.wait(left):
            pass
