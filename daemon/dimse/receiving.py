"""Streams each C-STORE's data set to disk as it arrives, so that memory does not grow with a file's size."""

from io import BytesIO
from typing import Any

from daemon.ingest.incoming import IncomingFile


class Incoming(IncomingFile, BytesIO):
    """Stands in for the buffer into which pynetdicom writes a message's data set."""

    def write(self, data: Any) -> int:
        self.append(data)
        return len(data)
