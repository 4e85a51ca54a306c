"""The yardstick, a stopwatch, a memory gauge, and one way to print a figure beside its target."""

import statistics
import subprocess
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter

import psutil
import torch

from daemon.demo.child import COMMAND
from pipeline.papers.unet import UNet

_MEGABYTE = 10**6


@dataclass(frozen=True)
class Setting:
    data: Path | None
    count: int
    scratch: Path
    u: float


def seconds(work: Callable[[], object], repeats: int = 1) -> float:
    """The median."""

    def once() -> float:
        began = perf_counter()
        work()
        return perf_counter() - began

    return statistics.median(once() for _ in range(repeats))


@torch.inference_mode()
def yardstick(repeats: int) -> float:
    """U: one fp32 pass of the first paper's U-Net over a DRIVE photo, on two threads."""
    torch.set_num_threads(2)
    network, photo = UNet().eval(), torch.rand(1, 1, 584, 568)
    network(photo)
    return seconds(lambda: network(photo), repeats)


@contextmanager
def peak_memory(pid: int) -> Iterator[dict[int, float]]:
    """The most resident megabytes seen in this process and in each of its descendants, by process ID."""
    peaks: dict[int, float] = {}
    done = threading.Event()

    def watch() -> None:
        while not done.wait(0.2):
            with suppress(psutil.NoSuchProcess):
                parent = psutil.Process(pid)
                for process in (parent, *parent.children(recursive=True)):
                    peaks[process.pid] = max(peaks.get(process.pid, 0), process.memory_info().rss / _MEGABYTE)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield peaks
    finally:
        done.set()
        watcher.join()


def time_analyze(folder: Path, *options: str) -> tuple[float, float, str]:
    """The seconds that `fundusd analyze --json` takes, the megabytes of its largest process, and what it prints."""
    began = perf_counter()
    command = [*COMMAND, "analyze", str(folder), "--json", *options]
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process,
        peak_memory(process.pid) as peaks,
    ):
        lines, errors = process.communicate()
        took = perf_counter() - began
    if process.returncode:
        raise SystemExit(errors)
    return took, max(peaks.values()), lines


def show(name: str, value: float, unit: str, most: float | None = None, least: float | None = None) -> None:
    verdict = ""
    if most is not None:
        verdict = f"target ≤ {most:g}: {'met' if value <= most else 'MISSED'}"
    elif least is not None:
        verdict = f"target ≥ {least:g}: {'met' if value >= least else 'MISSED'}"
    print(f"  {name:58} {value:9.{0 if value >= 100 else 3}f} {unit:5} {verdict}".rstrip(), flush=True)
