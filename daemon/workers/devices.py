"""Which devices the workers of this machine use."""

import logging
import multiprocessing
from collections.abc import Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from pathlib import Path

from daemon.runtime.cores import CORES_A_WORKER
from daemon.workers.base import Allocation, Unavailable

log = logging.getLogger(__name__)

NVIDIA_DRIVERS = (Path("/dev/nvidiactl"), Path("/dev/dxg"))
LEAST_DRIVER = {"12": 525, "13": 580}  # by CUDA's major version


GPU_BYTES_A_WORKER = 4 * 2**30
HOST_BYTES_A_GPU_WORKER, HOST_BYTES_A_CPU_WORKER = 6 * 2**30, 3 * 2**29
"""Well above what one takes, so that the workers leave the rest of the machine some."""


def find_devices(named: tuple[str, ...]) -> tuple[tuple[str, ...], int]:
    """The named ones, which must work; or else every GPU that works, or else the CPU. And the least free on a GPU."""
    if set(named) == {"cpu"} or not (named or any(path.exists() for path in NVIDIA_DRIVERS)):
        return named or ("cpu",), 0
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as probe:  # the daemon itself never loads torch
        try:
            faults = probe.submit(try_gpus, [name for name in named if name != "cpu"]).result()
            free = probe.submit(_least_free_bytes, [gpu for gpu, fault in faults.items() if not fault]).result()
        except BrokenExecutor:
            faults, free = {"cuda": "Trying it crashed the process."}, 0
    return choose_devices(named, faults), free


def choose_devices(named: tuple[str, ...], faults: dict[str, str | None]) -> tuple[str, ...]:
    chosen = named or tuple(gpu for gpu, fault in faults.items() if fault is None) or ("cpu",)
    for gpu, fault in faults.items():
        if fault and named:
            raise Unavailable(f"Wrong setting devices: {gpu} cannot be used. {fault}")
        if fault:
            log.warning("Using %s, because %s cannot be used. %s", ", ".join(chosen), gpu, fault)
    return chosen


def try_gpus(named: Sequence[str]) -> dict[str, str | None]:
    """What is wrong with each, if anything. torch counts a GPU even when its driver is too old to run on."""
    import torch

    faults: dict[str, str | None] = {}
    for gpu in named or [f"cuda:{number}" for number in range(torch.cuda.device_count())] or ["cuda"]:
        try:
            ones = torch.ones((1, 1, 3, 3), device=gpu)
            torch.conv2d(ones, ones).item()
            faults[gpu] = None
        except Exception as error:  # no patient's data has been near it, so its message may be shown
            cause = str(error).strip().partition("\n")[0].partition(". ")[0].rstrip(".") or type(error).__name__
            least = LEAST_DRIVER.get(str(torch.version.cuda).partition(".")[0])
            faults[gpu] = f"{cause}." + (f" This torch needs NVIDIA driver {least} or later." if least else "")
    return faults


def _least_free_bytes(gpus: Sequence[str]) -> int:
    import torch

    return min((torch.cuda.mem_get_info(torch.device(gpu))[0] for gpu in gpus if gpu.startswith("cuda")), default=0)


def plan_allocations(
    devices: tuple[str, ...], workers: int | None, cores: int, memory: int = 0, gpu_memory: int = 0
) -> list[Allocation]:
    """No more threads in all than there are cores. Python's lock keeps one process from filling a GPU."""
    fitting = min(cores // 2, memory // HOST_BYTES_A_GPU_WORKER) // len(devices)
    on_gpus = len(devices) * max(1, min(fitting, gpu_memory // GPU_BYTES_A_WORKER))
    count = workers or (max(1, cores // CORES_A_WORKER) if devices == ("cpu",) else on_gpus)
    return [Allocation(devices[number % len(devices)], max(1, cores // count)) for number in range(count)]


def plan_backlog(usual: Sequence[Allocation], cores: int, memory: int) -> list[Allocation]:
    """A process on each core gets through more than the usual workers do, which are quicker over one image."""
    count = min(cores, memory // HOST_BYTES_A_CPU_WORKER - len(usual))
    if count <= len(usual) or any(each.on_gpu for each in usual):
        return []
    return [Allocation("cpu", cores // count, for_backlog=True)] * count
