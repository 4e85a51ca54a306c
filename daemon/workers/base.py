"""What the daemon asks of a worker."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from daemon.exceptions import Problem

START_SECONDS = 300
"""For loading and warming the networks, on a slow and busy machine."""


class WorkFailed(Problem):
    """The task raised, or crashed or hung its worker: it may be the image's fault."""


class MachineFault(WorkFailed):
    """The task met an error of the device or of memory, which may outlast it. The worker is replaced."""


class Unavailable(Problem):
    """The worker cannot take work: it is not the image's fault."""


@dataclass(frozen=True)
class Allocation:
    """The share of a machine that one analyser has. None lets the analyser choose."""

    device: str | None = None
    threads: int | None = None
    for_backlog: bool = False  # no patient waits for it, so it yields to other workers and is not warmed up

    @property
    def on_gpu(self) -> bool:
        return self.device not in (None, "cpu")

    @property
    def batches_in_hand(self) -> int:
        """A CPU has other work between two batches, and a live image would only wait the longer."""
        return 2 if self.on_gpu else 1


class Worker(Protocol):
    """Does one task at a time, in the order given, so a crash or a hang has one suspect."""

    name: str
    allocation: Allocation
    usable: bool

    def prepare(self) -> None:
        """Starts and warms it, if need be. Raises Unavailable."""

    def load(self, path: Path) -> Path | bytes:
        """A stored file, in the form in which this worker can be given it."""

    def run[T](self, task: Callable[[], T], timeout: float) -> T:
        """Raises WorkFailed or Unavailable."""


class WorkerPool(Protocol):
    def add_worker(self, worker: Worker) -> None: ...

    def remove_worker(self, worker: Worker) -> None: ...
