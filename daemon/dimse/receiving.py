"""Streams each C-STORE's data set to disk as it arrives, so that memory does not grow with a file's size."""

from collections.abc import Callable
from io import BytesIO
from typing import Any

from daemon.dicom import limits
from daemon.exceptions import BadFile
from daemon.runtime.store import DiskFull, Spool, Store

DISK_CHECK_BYTES = 2**24


class Incoming(BytesIO):
    """Stands in for the buffer into which pynetdicom writes a message's data set."""

    def __init__(self, open_spool: Callable[[], Spool], store: Store) -> None:
        super().__init__()
        self._open_spool = open_spool
        self._store = store
        self._spool: Spool | None = None
        self._refusal: Exception | None = None
        self._check_at = 0

    def write(self, data: Any) -> int:
        """After a refusal the rest is read and dropped, so that the sender gets a status and not a broken line."""
        if self._refusal is None:
            try:
                self._append(data)
            except (BadFile, DiskFull, OSError) as error:
                self._refusal = error.with_traceback(None)
                self.discard()
        return len(data)

    def spool(self) -> Spool:
        """The complete file. Raises whatever stopped it from being written."""
        if self._refusal or self._spool is None:
            raise self._refusal or BadFile("The request has no data set.")
        return self._spool

    def discard(self) -> None:
        if self._spool:
            self._spool.discard()

    def _append(self, data: bytes) -> None:
        size = len(data) + (self._spool.size if self._spool else 0)
        limits.check_file_size(size)
        if size >= self._check_at:
            self._store.require_room()
            self._check_at = size + DISK_CHECK_BYTES
        self._spool = self._spool or self._open_spool()
        self._spool.write(data)
