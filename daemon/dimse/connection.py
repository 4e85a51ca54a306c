"""pynetdicom's transport, made to wait for events.

As shipped it polls every millisecond, reads 4 kB at a time, believes any PDU length, and waits for ever on a peer
that stalls. These classes lean on its internals, so pyproject.toml holds it to one minor version.
"""

import queue
import select
import socket
import ssl
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from pynetdicom.association import Association
from pynetdicom.transport import AssociationSocket

PDU_BYTES = 2**18
LARGEST_PDU_BYTES = 2**22
"""Some devices overrun the size that we announce. Past this the connection is closed."""

TIMER_SECONDS = 0.25
"""How often an idle association looks at its timers."""


class RingingQueue(queue.Queue[Any]):
    def __init__(self, ring: Callable[[], None]) -> None:
        super().__init__()
        self._ring = ring

    def put(self, item: Any, block: bool = True, timeout: float | None = None) -> None:
        super().put(item, block, timeout)
        self._ring()


class Connection(AssociationSocket):
    def __init__(self, association: Association, connected: socket.socket) -> None:
        super().__init__(association, client_socket=connected)
        connected.settimeout(association.network_timeout)
        connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._bell, self._ear = socket.socketpair()
        self._bell.setblocking(False)
        self._bell_lock = threading.Lock()
        self._poll = select.poll()
        for each in (connected, self._ear):
            self._poll.register(each, select.POLLIN)
        association.dul.to_provider_queue = RingingQueue(self._ring)
        association.dul._run_loop_delay = 0

    @property
    def ready(self) -> bool:
        """Waits until the peer sends something, or we have something to send."""
        dul, connected = self.assoc.dul, self.socket
        state = dul.state_machine.current_state
        busy = state == "Sta13" or not (dul.event_queue.empty() and dul.to_provider_queue.empty())
        if connected is None or self._ear.fileno() < 0 or state == "Sta1":  # not begun, or over
            time.sleep(0 if busy else 0.001)
            return False
        if isinstance(connected, ssl.SSLSocket) and connected.pending():
            return True
        if not dul.event_queue.empty():
            return False
        woken = dict(self._poll.poll(0 if busy else TIMER_SECONDS * 1000))
        if self._ear.fileno() in woken:
            self._ear.recv(4096)
        return connected.fileno() in woken

    def recv(self, nr_bytes: int) -> bytearray:
        if nr_bytes > LARGEST_PDU_BYTES or self.socket is None:
            raise ConnectionError("The PDU is too long")
        data = bytearray(nr_bytes)
        filled = 0
        with memoryview(data) as view:
            while filled < nr_bytes and (count := self.socket.recv_into(view[filled:])):
                filled += count
        del data[filled:]
        return data

    def send(self, bytestream: bytes) -> None:
        super().send(bytestream)
        # A peer without TCP_NODELAY holds its data back for 40 ms unless we acknowledge its command at once.
        if self.socket and hasattr(socket, "TCP_QUICKACK"):
            with suppress(OSError):
                self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)

    def hang_up(self) -> None:
        """From any thread: ends a read or a write that is waiting on the peer."""
        if connected := self.socket:
            with suppress(OSError):
                socket.socket.shutdown(connected, socket.SHUT_RDWR)

    def dispose(self) -> None:
        """Once the association's threads have ended."""
        with self._bell_lock:
            for each in filter(None, (self._bell, self._ear, self.socket)):
                each.close()

    def _ring(self) -> None:
        if threading.current_thread() is self.assoc.dul:
            return
        with self._bell_lock, suppress(OSError):  # closed, or ringing already
            self._bell.send(b"!")
