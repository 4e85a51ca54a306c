"""Sends the same bytes under the same UIDs until a destination accepts them."""

import logging
from collections.abc import Sequence

from pydicom import dcmread
from pydicom.uid import UID, ImplicitVRLittleEndian
from pynetdicom import build_context
from pynetdicom.association import Association
from pynetdicom.status import STORAGE_SERVICE_CLASS_STATUS, code_to_category

from daemon.context import Context
from daemon.dimse.association import CallFailed, NothingAccepted, associate
from daemon.jobs.scheduler import Stage
from daemon.reports.objects import ReportKind
from daemon.runtime.logs import describe
from daemon.settings.peers import Peer
from db.queues import deliveries
from db.queues.deliveries import DueDelivery

log = logging.getLogger(__name__)

DUPLICATE = 0x0111
"""The destination has it already: an earlier attempt arrived, though its answer did not."""


class Deliveries(Stage):
    """Each destination has a job of its own, so one that is down holds up no other."""

    def __init__(self, context: Context) -> None:
        self._jobs = [
            context.scheduler.add(f"Delivery to {peer}", Deliverer(context, peer).send_due)
            for peer in context.settings.destinations
        ]

    def wake(self) -> None:
        for job in self._jobs:
            job.wake()


class Deliverer:
    def __init__(self, context: Context, peer: Peer) -> None:
        self._context = context
        self._peer = peer

    def send_due(self) -> None:
        while due := self._due():
            wanted = _syntaxes(due)
            # A context for each syntax: given the choice, many peers pick implicit VR, and converting an SR is slow.
            contexts = [build_context(kind, each) for kind, own in wanted for each in (own, ImplicitVRLittleEndian)]
            try:
                with associate(self._context.settings, self._peer, contexts) as association:
                    while due and association.is_established and _syntaxes(due) <= wanted:
                        self._send(association, due)
                        due = self._due()
            except NothingAccepted:
                for delivery in due:
                    self._not_accepted(delivery)
            except CallFailed as error:
                self._note_failure(str(error))
                with self._context.database.write() as session:
                    deliveries.unreachable(session, self._peer.ae_title, str(error))
                return

    def _due(self) -> list[DueDelivery]:
        if self._context.scheduler.stopping.is_set():
            return []
        with self._context.database.read() as session:
            return deliveries.due(session, self._peer.ae_title)

    def _send(self, association: Association, due: Sequence[DueDelivery]) -> None:
        accepted = {context.abstract_syntax for context in association.accepted_contexts}
        for delivery in due:
            if not association.is_established or self._context.scheduler.stopping.is_set():
                return
            if delivery.sop_class_uid not in accepted:
                self._not_accepted(delivery)
            elif error := self._store(association, delivery):
                self._refused(delivery, error)
            else:
                with self._context.database.write() as session:
                    deliveries.delivered(session, delivery, self._peer.ae_title, self._context.settings.ae_title)
                self._context.monitor.delivered.labels(self._peer.ae_title).inc()
                level = logging.INFO if delivery.kind == ReportKind.SR else logging.DEBUG
                log.log(level, "Image %d: %s delivered to %s", delivery.image_id, delivery.kind, self._peer.ae_title)

    def _store(self, association: Association, delivery: DueDelivery) -> str | None:
        """Why it failed, if it did."""
        try:
            with self._context.monitor.seconds.labels("deliver").time():
                answer = association.send_c_store(dcmread(self._context.store.output_path(delivery.file_name)))
        except Exception as error:  # a lost or damaged file must not hold up the rest
            return f"It could not be sent: {describe(error)}"
        if "Status" not in answer:
            association.abort()
            return "It gave no answer, or broke the connection"
        if answer.Status == DUPLICATE or code_to_category(answer.Status) in ("Success", "Warning"):
            return None
        meaning = STORAGE_SERVICE_CLASS_STATUS.get(answer.Status, ("", "unknown status"))[1]
        return f"It answered 0x{answer.Status:04X} ({meaning})"

    def _not_accepted(self, delivery: DueDelivery) -> None:
        """A PACS that knows no Segmentation will not learn it by being asked; an SR is never given up."""
        error = f"It does not accept {UID(delivery.sop_class_uid).name}"
        self._refused(delivery, error, for_good=delivery.kind != ReportKind.SR)

    def _refused(self, delivery: DueDelivery, error: str, for_good: bool = False) -> None:
        self._note_failure(error)
        with self._context.database.write() as session:
            deliveries.refused(session, delivery, error, for_good)

    def _note_failure(self, error: str) -> None:
        log.warning("Delivery to %s failed. %s", self._peer, error)
        self._context.monitor.failures.labels("delivery").inc()


def _syntaxes(due: Sequence[DueDelivery]) -> set[tuple[str, str]]:
    return {(delivery.sop_class_uid, delivery.transfer_syntax_uid) for delivery in due}
