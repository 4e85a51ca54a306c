"""A TCP or TLS connection to a peer that may stall, or send a byte at a time."""

import select
import socket
import ssl
from contextlib import suppress
from time import monotonic

PDU_BYTES = 2**18
LARGEST_PDU_BYTES = 2**22
"""Some devices overrun the size that we announce. Past this the connection is closed."""

PROGRESS_BYTES = 2**14
"""A peer that takes longer than the timeout over this much of a PDU has stalled."""


class Connection:
    def __init__(self, connected: socket.socket, timeout: float) -> None:
        self.socket = connected
        self.is_storing = False  # the peer is waiting for us
        self._timeout = timeout
        self._progress_at = monotonic()
        self._since_progress = 0
        connected.settimeout(timeout)
        connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    @property
    def idle_seconds(self) -> float:
        """Since we last sent anything, or received more than a trickle."""
        return 0 if self.is_storing else monotonic() - self._progress_at

    def has_data(self, wait_seconds: float) -> bool:
        if isinstance(self.socket, ssl.SSLSocket) and self.socket.pending():
            return True
        poll = select.poll()
        poll.register(self.socket, select.POLLIN)
        return bool(poll.poll(1000 * wait_seconds))

    def read(self, length: int) -> bytearray:
        """Fewer bytes if the peer has closed the connection. Raises OSError, which a timeout is too."""
        if length > LARGEST_PDU_BYTES:
            raise ConnectionError(0, "its PDU is too long, or is not DICOM")
        data, filled, started = bytearray(length), 0, monotonic()
        with memoryview(data) as view:
            while filled < length:
                if not self.has_data(max(0, max(started, self._progress_at) + self._timeout - monotonic())):
                    raise TimeoutError(0, f"it stalled for {self._timeout:g} seconds")
                if not (count := self.socket.recv_into(view[filled:])):
                    break
                filled += count
                self._since_progress += count
                if self._since_progress >= PROGRESS_BYTES:
                    self._note_progress()
        del data[filled:]
        return data

    def note_sent(self) -> None:
        self._note_progress()
        # A peer without TCP_NODELAY holds its data back for 40 ms unless we acknowledge its command at once.
        if hasattr(socket, "TCP_QUICKACK"):
            with suppress(OSError):
                self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)

    def hang_up(self) -> None:
        """From any thread: ends a read or a write that is waiting on the peer."""
        with suppress(OSError):
            socket.socket.shutdown(self.socket, socket.SHUT_RDWR)

    def _note_progress(self) -> None:
        self._progress_at, self._since_progress = monotonic(), 0
