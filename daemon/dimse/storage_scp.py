"""The SCP: C-ECHO, C-STORE and Storage Commitment."""

import logging
import threading
from collections.abc import Callable
from socketserver import BaseServer
from typing import Any, cast

from pydicom.dataset import Dataset
from pydicom.uid import UID
from pynetdicom import AE, _config, evt
from pynetdicom.sop_class import StorageCommitmentPushModel, Verification  # type: ignore[attr-defined]

from daemon.context import Context
from daemon.dicom.syntaxes import DECODABLE, LOSSY
from daemon.dimse.association import configure
from daemon.dimse.commitment import Commitments
from daemon.dimse.internals import Incoming
from daemon.dimse.server import Server
from daemon.exceptions import Problem
from daemon.ingest.incoming import CANNOT_UNDERSTAND, Reception
from daemon.ingest.intake import Arrival, Intake
from db.terms import Origin

log = logging.getLogger(__name__)

SUCCESS = 0x0000
SERVICES = (Verification, StorageCommitmentPushModel)
"""Offered besides storage, of which every class is accepted."""


class Listener:
    """Binds its port when made."""

    def __init__(
        self, context: Context, intake: Intake, commitments: Commitments, on_arrival: Callable[[], None]
    ) -> None:
        self._context = context
        self._reception = Reception(intake, context.monitor, on_arrival)
        settings = context.settings
        _config.UNRESTRICTED_STORAGE_SERVICE = True  # private classes too, or a forwarding queue jams on them
        _config.LOG_HANDLER_LEVEL = "none"
        entity = configure(AE(), settings)
        for service in SERVICES:
            entity.add_supported_context(service)
        handlers: list[Any] = [(evt.EVT_REQUESTED, _rank_syntaxes), (evt.EVT_C_STORE, self._store)]
        address, handlers = (settings.host, settings.port), handlers + commitments.handlers()
        try:
            self._server = cast(
                Server, entity.make_server(address, evt_handlers=handlers, server_class=Server, context=context)
            )
        except OSError as error:
            raise Problem(f"Cannot listen for DICOM on {settings.host}:{settings.port}: {error.strerror}") from None
        self._thread = threading.Thread(target=self._server.serve_forever, name="listener", daemon=True)
        context.monitor.checks["listener"] = self._trouble

    def __enter__(self) -> Listener:
        return self

    def __exit__(self, *_: object) -> None:
        """A sender that is cut off has had no Success for its image, and sends it again."""
        if self._thread.is_alive():
            BaseServer.shutdown(self._server)
        self._server.server_close()
        self._server.hang_up_all()

    def start(self) -> None:
        self._thread.start()
        settings = self._context.settings
        secure = " with TLS" if self._server.tls else ""
        log.info("Listening as %s on %s:%d%s", settings.ae_title, settings.host, settings.port, secure)

    def _trouble(self) -> str | None:
        if not self._thread.is_alive():
            return "The DICOM listener is not running"
        return None if self._server.has_place() else "Every place for an association is taken: raise max_associations"

    def _store(self, event: evt.Event) -> int | Dataset:
        request: Any = event.request
        arrival, incoming = self._arrival(event), request.DataSet
        if isinstance(incoming, Incoming):
            failure = self._reception.take(incoming, arrival)
        else:
            failure = self._reception.refuse(arrival, CANNOT_UNDERSTAND, "The request has no data set.")
        if failure is None:
            return SUCCESS
        answer = Dataset()
        answer.Status, answer.ErrorComment = failure.status, failure.why.encode("ascii", "replace").decode()[:64]
        return answer

    def _arrival(self, event: evt.Event) -> Arrival:
        request: Any = event.request
        peer, settings = event.assoc.requestor, self._context.settings
        names_us = (request.MoveOriginatorApplicationEntityTitle or "").strip() == settings.ae_title
        pushed = Arrival(
            Origin.PUSHED,
            peer.ae_title,
            peer.address,
            wants_report=bool(settings.destinations),
            sop_class_uid=str(request.AffectedSOPClassUID).replace("\0", ""),
            sop_instance_uid=str(request.AffectedSOPInstanceUID).replace("\0", ""),
        )
        return self._reception.intake.awaited.adopt(pushed, names_us)


def _rank_syntaxes(event: evt.Event) -> None:
    request: Any = event.assoc.requestor.primitive
    for context in request.presentation_context_definition_list:  # the first one is accepted
        context.transfer_syntax.sort(key=_preference)


def _preference(syntax: UID) -> tuple[bool, bool]:
    """Keeps the sender's order, but never makes it discard detail or send what we cannot decode, given a choice."""
    return syntax not in DECODABLE, syntax in LOSSY
