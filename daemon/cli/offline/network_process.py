"""The networks in a process of their own. torch then loads on one core while all else loads on another, which is
a third of the time that a few files take."""

import signal
import sys
from collections.abc import Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from functools import cache
from typing import TYPE_CHECKING, Any

from daemon.exceptions import Problem
from daemon.runtime.heap import keep_freed_memory
from daemon.workers.processes import end_with_parent, start_pool

if TYPE_CHECKING:
    from pipeline.arrays import Pixels, Values
    from pipeline.networks.designs import Design
    from pipeline.networks.runner import LocalNetworks


def process_pool(processes: int, can_fork: bool = True) -> ProcessPoolExecutor:
    """A fork inherits the imports. It is safe before any thread or CUDA has started."""
    return start_pool(processes, "fork" if sys.platform == "linux" and can_fork else "spawn", _settle_in)


def _settle_in() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides
    end_with_parent()


class NetworkProcess:
    def __init__(self, device: str | None, threads: int) -> None:
        self._pool, self._choice = process_pool(1), (device, threads)
        self._loading = self._pool.submit(_call, self._choice, "describe", [])

    def wait_until_loaded(self) -> None:
        try:
            self._loading.result()
        except (ValueError, BrokenExecutor) as error:
            raise Problem(str(error)) from error

    def segment(self, design: Design, flattened: Sequence[Pixels]) -> list[tuple[Values, Values]]:
        return list(self._pool.submit(_call, self._choice, "segment", design, flattened).result())

    def describe(self, views: Sequence[Pixels]) -> list[Values]:
        return list(self._pool.submit(_call, self._choice, "describe", views).result())


@cache
def _networks(device: str | None, threads: int) -> LocalNetworks:
    from pipeline.networks.runner import LocalNetworks

    keep_freed_memory()
    return LocalNetworks(device, threads)


def _call(choice: tuple[str | None, int], method: str, *arguments: object) -> Any:
    return getattr(_networks(*choice), method)(*arguments)
