"""Worker processes on this machine."""

import threading
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from pathlib import Path

from daemon.workers.base import START_SECONDS, Allocation, MachineFault, Unavailable, WorkFailed
from daemon.workers.faults import guarded
from daemon.workers.processes import kill, processes_of, start_process

NICENESS, BACKLOG_NICENESS = 14, 19
"""Receipt on two cores slows below the first."""


class WorkerLost(WorkFailed):
    """The process died."""


class LocalWorker:
    """A pool of one process, so that a crash or a kill touches no other worker."""

    def __init__(self, name: str, allocation: Allocation, warm: Callable[[], object], log_level: str) -> None:
        self.name = name
        self.allocation = allocation
        self.usable = False
        self._warm = warm
        self._log_level = log_level
        self._pool: ProcessPoolExecutor | None = None
        self._closed = False
        self._lock = threading.Lock()

    def prepare(self) -> None:
        if self._pool and all(process.is_alive() for process in processes_of(self._pool)):
            return
        self._kill()
        with self._lock:
            if self._closed:
                raise Unavailable("The daemon is stopping")
            self._pool = start_process(
                self.name, self._log_level, BACKLOG_NICENESS if self.allocation.for_backlog else NICENESS
            )
        try:
            self.run(self._warm, START_SECONDS)
        except (WorkFailed, Unavailable) as error:
            self.usable = False
            self._kill()
            if isinstance(error, Unavailable):
                raise
            raise Unavailable(f"A worker could not start: {error}") from error
        self.usable = True

    def load(self, path: Path) -> Path:
        return path

    def run[T](self, task: Callable[[], T], timeout: float) -> T:
        try:
            with self._lock:
                if self._pool is None:
                    raise Unavailable("The daemon is stopping")
                future = self._pool.submit(guarded, task)
            return future.result(timeout)
        except MachineFault:  # after one CUDA error, every later call in that process fails
            self._kill()
            raise
        except TimeoutError:
            self._kill()
            raise WorkFailed(f"The worker was stopped after {timeout:g} seconds without an answer") from None
        except BrokenExecutor:
            self._kill()
            if self._closed:
                raise Unavailable("The worker was stopped") from None
            raise WorkerLost("The worker crashed, or was killed for lack of memory") from None

    def close(self) -> None:
        self._closed = True
        self._kill()

    def _kill(self) -> None:
        with self._lock:
            pool, self._pool = self._pool, None
        if pool:
            kill(processes_of(pool))
            pool.shutdown()
