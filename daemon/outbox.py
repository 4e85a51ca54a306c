"""Sends the same bytes under the same UIDs until a destination accepts them."""

import logging
from collections.abc import Sequence

from pydicom import dcmread
from pydicom.uid import UID, ImplicitVRLittleEndian
from pynetdicom import build_context
from pynetdicom.association import Association
from pynetdicom.status import STORAGE_SERVICE_CLASS_STATUS, code_to_category

from daemon.crew import Site
from daemon.dicom.calling import CallFailed, NothingAccepted, associate
from daemon.logs import describe
from daemon.reports.records import ReportKind
from daemon.settings.peers import Peer
from db import deliveries
from db.deliveries import Parcel

log = logging.getLogger(__name__)

DUPLICATE = 0x0111
"""The destination has it already: an earlier attempt arrived, though its answer did not."""


class Outbox:
    def __init__(self, site: Site, peer: Peer) -> None:
        self._site = site
        self._peer = peer

    def send_due(self) -> None:
        while parcels := self._due():
            wanted = _syntaxes(parcels)
            # A context for each syntax: given the choice, many peers pick implicit VR, and converting an SR is slow.
            contexts = [build_context(kind, each) for kind, own in wanted for each in (own, ImplicitVRLittleEndian)]
            try:
                with associate(self._site.settings, self._peer, contexts) as association:
                    while parcels and association.is_established and _syntaxes(parcels) <= wanted:
                        self._send(association, parcels)
                        parcels = self._due()
            except NothingAccepted:
                for parcel in parcels:
                    self._not_accepted(parcel)
            except CallFailed as error:
                self._note_failure(str(error))
                with self._site.database.write() as session:
                    deliveries.unreachable(session, self._peer.ae_title, str(error))
                return

    def _due(self) -> list[Parcel]:
        if self._site.chores.stopping.is_set():
            return []
        with self._site.database.read() as session:
            return deliveries.due(session, self._peer.ae_title)

    def _send(self, association: Association, parcels: Sequence[Parcel]) -> None:
        accepted = {context.abstract_syntax for context in association.accepted_contexts}
        for parcel in parcels:
            if not association.is_established or self._site.chores.stopping.is_set():
                return
            if parcel.sop_class_uid not in accepted:
                self._not_accepted(parcel)
            elif error := self._store(association, parcel):
                self._refused(parcel, error)
            else:
                with self._site.database.write() as session:
                    deliveries.delivered(session, parcel, self._peer.ae_title, self._site.settings.ae_title)
                self._site.monitor.delivered.labels(self._peer.ae_title).inc()
                level = logging.INFO if parcel.kind == ReportKind.SR else logging.DEBUG
                log.log(level, "Image %d: %s delivered to %s", parcel.image_id, parcel.kind, self._peer.ae_title)

    def _store(self, association: Association, parcel: Parcel) -> str | None:
        """Why it failed, if it did."""
        try:
            with self._site.monitor.seconds.labels("deliver").time():
                answer = association.send_c_store(dcmread(self._site.store.output_path(parcel.file_name)))
        except Exception as error:  # a lost or damaged file must not hold up the rest
            return f"It could not be sent: {describe(error)}"
        if "Status" not in answer:
            association.abort()
            return "It gave no answer, or broke the connection"
        if answer.Status == DUPLICATE or code_to_category(answer.Status) in ("Success", "Warning"):
            return None
        meaning = STORAGE_SERVICE_CLASS_STATUS.get(answer.Status, ("", "unknown status"))[1]
        return f"It answered 0x{answer.Status:04X} ({meaning})"

    def _not_accepted(self, parcel: Parcel) -> None:
        """A PACS that knows no Segmentation will not learn it by being asked; an SR is never given up."""
        error = f"It does not accept {UID(parcel.sop_class_uid).name}"
        self._refused(parcel, error, for_good=parcel.kind != ReportKind.SR)

    def _refused(self, parcel: Parcel, error: str, for_good: bool = False) -> None:
        self._note_failure(error)
        with self._site.database.write() as session:
            deliveries.refused(session, parcel, error, for_good)

    def _note_failure(self, error: str) -> None:
        log.warning("Delivery to %s failed. %s", self._peer, error)
        self._site.monitor.failures.labels("delivery").inc()


def _syntaxes(parcels: Sequence[Parcel]) -> set[tuple[str, str]]:
    return {(parcel.sop_class_uid, parcel.transfer_syntax_uid) for parcel in parcels}
