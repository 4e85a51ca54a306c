"""Opening an association with another node."""

import socket
import ssl
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from pynetdicom import AE
from pynetdicom.association import Association
from pynetdicom.presentation import PresentationContext

from daemon.dicom.part10 import IMPLEMENTATION_NAME, IMPLEMENTATION_UID
from daemon.dimse.connection import PDU_BYTES, Connection
from daemon.dimse.internals import Requestor
from daemon.dimse.tls import tls_context
from daemon.exceptions import Problem
from daemon.settings import Settings
from daemon.settings.peers import Peer

CONNECT_SECONDS = 10


class CallFailed(Problem):
    pass


class NothingAccepted(CallFailed):
    """The peer answered, but takes none of the proposed SOP classes."""


def configure(entity: AE, settings: Settings) -> AE:
    """As this application, for either side of an association."""
    entity.ae_title = settings.ae_title
    entity.implementation_class_uid = IMPLEMENTATION_UID
    entity.implementation_version_name = IMPLEMENTATION_NAME
    entity.maximum_pdu_size = PDU_BYTES
    entity.acse_timeout = entity.dimse_timeout = entity.network_timeout = settings.network_timeout_seconds
    return entity


@contextmanager
def associate(
    settings: Settings, peer: Peer, contexts: list[PresentationContext], **options: Any
) -> Iterator[Association]:
    """`options` go to `AE.associate`. Raises CallFailed."""
    with (
        closing(_dial(settings, peer)) as connected,
        closing(Requestor(Connection(connected, settings.network_timeout_seconds))) as caller,
    ):
        association = configure(caller, settings).associate(
            connected.getsockname()[0], peer.port, contexts, peer.ae_title, max_pdu=PDU_BYTES, **options
        )
        _check(association)
        try:
            yield association
        finally:
            association.release()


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
