"""Tunes glibc's allocator to a process's job. With another C library, nothing changes."""

import ctypes
import platform

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8


def give_back_freed_memory() -> None:
    """For the daemon. By default each of its many threads would keep the largest object that it ever handled."""
    _set({_ARENA_MAX: 1, _MMAP_THRESHOLD: 2**20, _TRIM_THRESHOLD: 2**23})


def keep_freed_memory() -> None:
    """For a worker, which would otherwise have the kernel clear the same pages for every photo."""
    _set({_MMAP_THRESHOLD: 2**25, _TRIM_THRESHOLD: 2**28})


def _set(parameters: dict[int, int]) -> None:
    if platform.libc_ver()[0] == "glibc":
        for parameter, value in parameters.items():
            ctypes.CDLL(None).mallopt(parameter, value)
