"""Browsing gives way to receipt, with which it shares the interpreter and the database's write lock."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable

SHARE = 0.05
BURST_SECONDS = 1.0
MOST_OWED_SECONDS = 1.2  # so that one slow request costs the next no more than 4 s
LOOK_SECONDS = 0.1


class Courtesy:
    """While images stream in, requests get SHARE of the time after a burst: people rarely wait, but a script does."""

    def __init__(self, received: Callable[[], float], clock: Callable[[], float] = time.monotonic) -> None:
        self._received = received  # a number that grows with each object
        self._clock = clock
        self._in_flight = 0
        self._owed = 0.0
        self._settled = clock(), received()

    async def turn(self) -> AsyncIterator[None]:
        """A dependency of the routes."""
        self._settle()
        while self._owed > BURST_SECONDS:
            before = self._received()
            await asyncio.sleep(LOOK_SECONDS)
            self._settle()
            if self._received() == before:
                break
        self._in_flight += 1
        try:
            yield
        finally:
            self._settle()
            self._in_flight -= 1

    def _settle(self) -> None:
        (then, before), self._settled = self._settled, (self._clock(), self._received())
        competed = self._in_flight > 0 and self._settled[1] != before
        self._owed = min(max(0, self._owed + (competed - SHARE) * (self._settled[0] - then)), MOST_OWED_SECONDS)
