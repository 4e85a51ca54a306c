"""Turns TCP connections into associations, without letting a slow or silent one hold up the rest."""

import logging
import socket
import ssl
import threading
from typing import Any

from pynetdicom import evt
from pynetdicom.transport import RequestHandler, ThreadedAssociationServer

from daemon.context import Context
from daemon.dimse.connection import Connection
from daemon.dimse.receiving import Receiver
from daemon.dimse.tls import tls_context
from daemon.settings.peers import parse_address

log = logging.getLogger(__name__)

SPARE_CONNECTIONS = 128
"""Beyond the associations: connections that have said nothing yet, or are being told to come back later."""


class Server(ThreadedAssociationServer):
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, *arguments: Any, context: Context, **options: Any) -> None:
        settings = context.settings
        self.context = context
        self.tls = tls_context(settings, server=True) if settings.listens_with_tls else None
        self.connections: set[Connection] = set()
        self._places = threading.Semaphore(settings.max_associations + SPARE_CONNECTIONS)
        options["request_handler"] = _Handler
        super().__init__(*arguments, **options)

    def verify_request(self, request: Any, client_address: Any) -> bool:
        return self._places.acquire(blocking=False)

    def process_request_thread(self, request: Any, client_address: Any) -> None:
        try:
            super().process_request_thread(request, client_address)
        finally:
            self._places.release()

    def handle_error(self, request: Any, client_address: Any) -> None:
        log.exception("A connection from %s failed", client_address[0])

    def knows(self, address: str) -> bool:
        senders = self.context.settings.allowed_senders
        return not senders or any(parse_address(address) in sender.address for sender in senders)


class _Handler(RequestHandler):
    server: Server

    def handle(self) -> None:
        address, context = self.client_address[0], self.server.context
        try:
            self.request.settimeout(context.settings.network_timeout_seconds)
            if not self.request.recv(1, socket.MSG_PEEK):
                return  # a port probe
            if not self.server.knows(address):
                self._turn_away(address, "its address is not in allowed_senders")
                return
            if self.server.tls:
                self.request = self.server.tls.wrap_socket(self.request, server_side=True)
            self._converse()
        except ssl.SSLError as error:
            self._turn_away(address, f"TLS failed ({error.reason})")
        except OSError as error:
            log.debug("The connection from %s ended: %s", address, error)
        finally:
            self.request.close()

    def _turn_away(self, address: str, why: str) -> None:
        log.warning("Refused a connection from %s: %s", address, why)
        self.server.context.monitor.failures.labels("association").inc()

    def _converse(self) -> None:
        association = self._create_association()
        association.dul.event_queue.get()  # the stock socket announced the connection; ours does so again
        association.dul.socket = connection = Connection(association, self.request)
        association.dimse = receiver = Receiver(association, connection, self.server.context.store)
        # Without this, a peer that leaves before asking for anything keeps its place until the timeout.
        association.bind(evt.EVT_CONN_CLOSE, lambda _: association.dul.to_user_queue.put(None))  # type: ignore[arg-type]
        self.server.connections.add(connection)
        try:
            association.start()
            association.join()
        finally:
            connection.hang_up()
            association.kill()
            self.server.connections.discard(connection)
            connection.dispose()
            receiver.discard_unfinished()
