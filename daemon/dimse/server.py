"""Admits connections as associations, so that no slow, silent or unknown peer can keep a camera out."""

import logging
import re
import socket
import ssl
import sys
import threading
from collections import Counter
from time import monotonic
from typing import Any

from pynetdicom.pdu import A_ASSOCIATE_RJ
from pynetdicom.transport import RequestHandler, ThreadedAssociationServer

from daemon.context import Context
from daemon.dimse import internals
from daemon.dimse.connection import Connection
from daemon.dimse.tls import tls_context
from daemon.runtime.logs import describe
from daemon.settings.peers import parse_address

log = logging.getLogger(__name__)

MOST_UNASSOCIATED = 128
"""Connections that have not yet asked for an association. One more closes the oldest."""

IDLE_SECONDS = 5
"""When every place is taken, an association that has been idle for this long gives way to a new one."""

MOST_LOGGED = 30  # refusals of one peer in a minute

# The result, source and reason of an A-ASSOCIATE-RJ.
UNKNOWN_CALLER, LIMIT_EXCEEDED = (1, 1, 3), (2, 3, 2)
_ASSOCIATE_RQ, _HEAD_BYTES = 1, 6
_CALLED, _CALLING = slice(10, 26), slice(26, 42)


class Server(ThreadedAssociationServer):
    daemon_threads = True
    request_queue_size = MOST_UNASSOCIATED

    def __init__(self, *arguments: Any, context: Context, **options: Any) -> None:
        settings = context.settings
        self.context = context
        self.tls = tls_context(settings, server=True) if settings.listens_with_tls else None
        # Each with its peer's address, oldest first.
        self._unassociated: dict[Connection, str] = {}
        self._associated: dict[Connection, str] = {}
        self._refusals: Counter[str] = Counter()
        self._refusals_since = monotonic()
        self._lock = threading.RLock()
        options["request_handler"] = _Handler
        super().__init__(*arguments, **options)
        self.ae.maximum_associations = sys.maxsize  # `admit` counts them

    def verify_request(self, request: Any, client_address: Any) -> bool:
        senders, address = self.context.settings.allowed_senders, client_address[0]
        if senders and not any(parse_address(address) in sender.address for sender in senders):
            self.note_refusal(address, "its address is not in allowed_senders")
            return False
        return True

    def handle_error(self, request: Any, client_address: Any) -> None:
        log.exception("A connection from %s failed", client_address[0])

    def add(self, connection: Connection, address: str) -> None:
        with self._lock:
            if len(self._unassociated) >= MOST_UNASSOCIATED:
                oldest = next(iter(self._unassociated))
                self.note_refusal(self._unassociated.pop(oldest), "it is the oldest of many that ask for nothing")
                oldest.hang_up()
            self._unassociated[connection] = address

    def has_place(self) -> bool:
        with self._lock:
            full = len(self._associated) >= self.context.settings.max_associations
            return not full or any(each.idle_seconds > IDLE_SECONDS for each in self._associated)

    def admit(self, connection: Connection, address: str) -> bool:
        with self._lock:
            if not self.has_place():
                return False
            if len(self._associated) >= self.context.settings.max_associations:
                idlest = max(self._associated, key=lambda each: each.idle_seconds)
                log.warning("Closed the idle association of %s, to make room", self._associated.pop(idlest))
                idlest.hang_up()
            self.remove(connection)
            self._associated[connection] = address
            return True

    def remove(self, connection: Connection) -> None:
        with self._lock:
            self._unassociated.pop(connection, None)
            self._associated.pop(connection, None)

    def hang_up_all(self) -> None:
        with self._lock:
            for connection in (*self._unassociated, *self._associated):
                connection.hang_up()

    def note_refusal(self, address: str, why: str, title: str | None = None) -> None:
        self.context.monitor.failures.labels("association").inc()
        who = f"a connection from {address}" if title is None else f"{title!r} at {address}"
        with self._lock:
            if monotonic() - self._refusals_since > 60:
                self._refusals, self._refusals_since = Counter(), monotonic()
            count = self._refusals[who] = self._refusals[who] + 1
        if count <= MOST_LOGGED:
            more = "; its further refusals in this minute are only counted" * (count == MOST_LOGGED)
            log.warning("Refused %s: %s%s", who, why, more)


class _Handler(RequestHandler):
    server: Server

    def handle(self) -> None:
        server, address = self.server, self.client_address[0]
        connection = Connection(self.request, server.context.settings.network_timeout_seconds)
        server.add(connection, address)
        try:
            if not self.request.recv(1, socket.MSG_PEEK):
                return  # a port probe
            if server.tls:
                secured = server.tls.wrap_socket(self.request, server_side=True, do_handshake_on_connect=False)
                self.request = connection.socket = secured
                secured.do_handshake()
            self._answer(connection, _read_request(connection), address)
        except ssl.SSLError as error:
            server.note_refusal(address, f"TLS failed ({error.reason})")
        except OSError as error:
            server.note_refusal(address, describe(error) if error.strerror else "it asked for nothing in time")
        finally:
            server.remove(connection)
            self.request.close()

    def _answer(self, connection: Connection, request: bytearray, address: str) -> None:
        server, settings = self.server, self.server.context.settings
        title = _title(request[_CALLING])
        if not _is_title(title):
            self._reject(UNKNOWN_CALLER, title, "its AE title is blank or not ASCII")
        elif settings.allowed_senders and not settings.sender(title, address):
            self._reject(UNKNOWN_CALLER, title, "it is not in allowed_senders")
        elif not server.admit(connection, address):
            self._reject(LIMIT_EXCEEDED, title, f"max_associations ({settings.max_associations}) are busy")
        else:
            called = _title(request[_CALLED])  # any will do
            request[_CALLED] = (called if _is_title(called) else settings.ae_title).ljust(16).encode()
            request[_CALLING] = title.ljust(16).encode()
            association = internals.serve(self, connection, bytes(request), server.context.store)
            if not association.accepted_contexts:
                why = "we offer none of its services" if association.rejected_contexts else "its request is malformed"
                server.note_refusal(address, why, title)

    def _reject(self, codes: tuple[int, int, int], title: str, why: str) -> None:
        self.server.note_refusal(self.client_address[0], why, title)
        answer = A_ASSOCIATE_RJ()
        answer.result, answer.source, answer.reason_diagnostic = codes
        self.request.sendall(answer.encode())


def _read_request(connection: Connection) -> bytearray:
    head = connection.read(_HEAD_BYTES)
    if len(head) < _HEAD_BYTES or head[0] != _ASSOCIATE_RQ:
        raise ConnectionError(0, "it does not speak DICOM, or speaks TLS where we do not")
    length = int.from_bytes(head[2:])
    request = head + connection.read(length)
    if len(request) < max(_HEAD_BYTES + length, _CALLING.stop):
        raise ConnectionError(0, "its request is cut short")
    return request


def _title(field: bytearray) -> str:
    """Devices pad with NULs as well as with spaces."""
    return field.partition(b"\0")[0].decode("latin-1").strip(" ")


def _is_title(title: str) -> bool:
    return bool(re.fullmatch(r"[ -\[\]-~]+", title))
