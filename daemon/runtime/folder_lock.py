"""A lock that the operating system releases when its process dies."""

import fcntl
import os
from pathlib import Path


class FolderLock:
    """On the folder itself, so that there is no file to go stale or to be deleted."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._descriptor: int | None = None

    def acquire(self, mode: int = fcntl.LOCK_EX | fcntl.LOCK_NB) -> bool:
        descriptor = os.open(self._folder, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, mode)
        except BlockingIOError:
            os.close(descriptor)
            return False
        self._descriptor = descriptor
        return True

    def release(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None


def is_locked(folder: Path) -> bool:
    if not folder.is_dir():
        return False
    lock = FolderLock(folder)
    is_free = lock.acquire(fcntl.LOCK_SH | fcntl.LOCK_NB)
    lock.release()
    return not is_free
