"""Opening an association with another node."""

import socket
import ssl
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from pynetdicom import AE
from pynetdicom.association import Association
from pynetdicom.dimse import DIMSEServiceProvider
from pynetdicom.presentation import PresentationContext
from pynetdicom.transport import T_CONNECT

from daemon.dicom.part10 import IMPLEMENTATION_NAME, IMPLEMENTATION_UID
from daemon.dimse.connection import PDU_BYTES, Connection
from daemon.dimse.tls import tls_context
from daemon.exceptions import Problem
from daemon.settings import Settings
from daemon.settings.peers import Peer

CONNECT_SECONDS = 10


class CallFailed(Problem):
    pass


class NothingAccepted(CallFailed):
    """The peer answered, but takes none of the proposed SOP classes."""


class Entity(AE):
    """This application, as either side of an association."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings.ae_title)
        self.implementation_class_uid = IMPLEMENTATION_UID
        self.implementation_version_name = IMPLEMENTATION_NAME
        self.maximum_pdu_size = PDU_BYTES
        self.maximum_associations = settings.max_associations
        self.acse_timeout = self.dimse_timeout = self.network_timeout = settings.network_timeout_seconds


class _Dialled(Connection):
    def connect(self, primitive: T_CONNECT) -> None:
        primitive.result = "Evt2"
        self.provider_queue.put(primitive)


class _Answers(DIMSEServiceProvider):
    """pynetdicom's idle thread looks for requests, and can take the next call's answer instead and drop it."""

    def get_msg(self, block: bool = False) -> Any:
        return super().get_msg(block) if block else (None, None)


class _Caller(Entity):
    """Is handed an open connection, because pynetdicom tells only its log why one could not be made."""

    def __init__(self, settings: Settings, connected: socket.socket) -> None:
        super().__init__(settings)
        self._connected = connected
        self.connection: Connection | None = None

    def _create_socket(self, assoc: Association, *_: Any, **__: Any) -> Connection:
        assoc.dimse = _Answers(assoc)
        self.connection = _Dialled(assoc, self._connected)
        assoc.dul.event_queue.get()  # "a peer has connected", which is only for an acceptor
        return self.connection


@contextmanager
def associate(
    settings: Settings, peer: Peer, contexts: list[PresentationContext], **options: Any
) -> Iterator[Association]:
    """`options` go to `AE.associate`. Raises CallFailed."""
    with closing(_dial(settings, peer)) as connected:
        caller = _Caller(settings, connected)
        try:
            association = caller.associate(
                connected.getsockname()[0], peer.port, contexts, peer.ae_title, max_pdu=PDU_BYTES, **options
            )
            _check(association)
            try:
                yield association
            finally:
                association.release()
        finally:
            if caller.connection:
                caller.connection.hang_up()
                caller.connection.assoc.kill()
                caller.connection.dispose()


def _dial(settings: Settings, peer: Peer) -> socket.socket:
    try:
        timeout = min(CONNECT_SECONDS, settings.network_timeout_seconds)
        connected = socket.create_connection((peer.host, peer.port), timeout)
        if peer.tls:
            return tls_context(settings, server=False).wrap_socket(connected, server_hostname=peer.host)
    except ssl.SSLError as error:
        raise CallFailed(f"TLS failed: {getattr(error, 'verify_message', error.reason)}") from None
    except OSError as error:
        raise CallFailed(f"Cannot connect to {peer.host}:{peer.port}: {error.strerror or 'timed out'}") from None
    return connected


def _check(association: Association) -> None:
    if association.is_established:
        return
    if association.is_rejected and (answer := association.acceptor.primitive):
        raise CallFailed(f"It rejected the association: {answer.reason_str}")
    if association.rejected_contexts and not association.accepted_contexts:
        raise NothingAccepted("It accepts none of the proposed SOP classes")
    raise CallFailed("It did not answer the association request, or closed the connection")
