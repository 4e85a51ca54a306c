"""How much of the machine this process may use."""

import os
from contextlib import suppress
from pathlib import Path

CORES_A_WORKER = 4
"""Several threads on one image make the first report quick; beyond this many, more processes do better."""


def usable_cores() -> int:
    """Honours a container's CPU quota as well as the affinity mask."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with suppress(OSError, ValueError):  # no cgroup, or a quota of "max"
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        cores = min(cores, max(1, int(quota) // int(period)))
    return cores


def usable_memory() -> int:
    """In bytes. Honours a container's limit."""
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    with suppress(OSError, ValueError):
        memory = min(memory, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return memory
