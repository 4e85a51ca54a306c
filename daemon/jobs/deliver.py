"""Sends the same bytes under the same UIDs until a destination accepts them."""

import hashlib
import logging
import threading
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from functools import partial
from io import BytesIO
from time import monotonic

from pydicom import Dataset, dcmread
from sqlalchemy.orm import Session

from daemon.context import Context
from daemon.dicom.sending import Channel, ClassRefused, Encodings, ObjectRefused
from daemon.dicomweb import stow_client
from daemon.dimse import storage_scu
from daemon.exceptions import Problem
from daemon.jobs.scheduler import Stage
from daemon.reports.objects import ReportKind
from daemon.runtime.logs import describe
from daemon.settings import Settings
from daemon.settings.peers import Peer
from daemon.settings.web_peers import WebPeer
from db.errors import DatabaseError
from db.queues import deliveries
from db.queues.deliveries import DueDelivery

log = logging.getLogger(__name__)

STALL_SECONDS = 2
"""Once an object has waited this long for its answer, those of other classes go by another call."""


def _transport(settings: Settings, peer: Peer | WebPeer, wanted: Encodings) -> AbstractContextManager[Channel]:
    if isinstance(peer, WebPeer):
        return stow_client.open_channel(settings, peer)
    return storage_scu.open_channel(settings, peer, wanted)


class Deliveries(Stage):
    """Each destination has jobs of its own, so one that is down holds up no other."""

    def __init__(self, context: Context) -> None:
        self._deliverers = [Deliverer(context, peer) for peer in context.settings.destinations]

    def wake(self) -> None:
        for deliverer in self._deliverers:
            deliverer.job.wake()


@dataclass(eq=False)
class _Call:
    sending: tuple[str, float] | None = None  # the SOP class of the object on its way, and since when
    is_last: bool = True  # otherwise it ends after that object

    def is_stalled(self) -> bool:
        return bool((sending := self.sending) and monotonic() - sending[1] > STALL_SECONDS)


class Deliverer:
    """Makes one call at a time, and one more for each SOP class on which the destination hangs."""

    def __init__(self, context: Context, peer: Peer | WebPeer) -> None:
        self._context = context
        self._peer = peer
        self._lock = threading.RLock()
        self._calls: list[_Call] = []
        # Outcomes that the database could not take yet, by delivery. Those objects are not sent again meanwhile.
        self._unrecorded: dict[int, Callable[[Session], None]] = {}
        self._recording = threading.Lock()
        name = f"Delivery to {peer}"
        self.job = context.scheduler.add(name, self._send_due)
        for _ in range(len(context.settings.outputs) - 1):
            context.scheduler.add(name, self._send_past_stalled)

    def _send_past_stalled(self) -> None:
        if self._calls:
            self._send_due()

    def _send_due(self) -> None:
        while started := self._start_call():
            call, due = started
            try:
                wanted = _encodings(due)
                with _transport(self._context.settings, self._peer, wanted) as channel:
                    while due and _encodings(due) <= wanted and self._send(call, channel, due):
                        due = self._due()
            except Problem as error:
                self._note_failure(str(error))
                with self._context.database.write() as session:
                    deliveries.unreachable(session, self._peer.ae_title, str(error))
                break
            finally:
                with self._lock:
                    self._calls.remove(call)
        self._record()

    def _start_call(self) -> tuple[_Call, list[DueDelivery]] | None:
        with self._lock:
            if not all(call.is_stalled() for call in self._calls) or not (due := self._due()):
                return None
            for call in self._calls:
                call.is_last = False
            self._calls.append(_Call())
            return self._calls[-1], due

    def _due(self) -> list[DueDelivery]:
        if self._context.scheduler.stopping.is_set():
            return []
        with self._lock:
            stalled = [call.sending[0] for call in self._calls if call.sending]
            sent = list(self._unrecorded)
        with self._context.database.read() as session:
            return deliveries.due(session, self._peer.ae_title, but_classes=stalled, but_ids=sent)

    def _send(self, call: _Call, channel: Channel, due: Sequence[DueDelivery]) -> bool:
        """False once the call is over."""
        for delivery in due:
            with self._lock:
                if not (call.is_last and channel.is_open) or self._context.scheduler.stopping.is_set():
                    return False
                call.sending = delivery.sop_class_uid, monotonic()
            outcome = self._send_one(channel, delivery)
            with self._lock:
                is_behind = bool(self._unrecorded)
                self._unrecorded[delivery.delivery_id] = outcome
                call.sending = None
            if not is_behind:  # or each object would wait for the database in turn
                with suppress(DatabaseError):
                    self._record()
        return True

    def _send_one(self, channel: Channel, delivery: DueDelivery) -> Callable[[Session], None]:
        """What it returns records the outcome."""
        context, title = self._context, self._peer.ae_title
        try:
            with context.monitor.seconds.labels("deliver").time():
                channel.send(self._read(delivery))
        except ObjectRefused as refusal:
            # A PACS that knows no Segmentation will not learn it by being asked; an SR is never given up.
            error, for_good = str(refusal), isinstance(refusal, ClassRefused) and delivery.kind != ReportKind.SR
        except Problem:
            raise
        except Exception as failure:  # a lost or damaged file must not hold up the rest
            error, for_good = f"It could not be sent: {describe(failure)}", False
        else:
            context.monitor.delivered.labels(title).inc()
            level = logging.INFO if delivery.kind == ReportKind.SR else logging.DEBUG
            log.log(level, "Study %d: %s delivered to %s", delivery.study_id, delivery.kind, title)
            return partial(deliveries.delivered, delivery=delivery, destination=title, actor=context.settings.ae_title)
        self._note_failure(error)
        return partial(deliveries.refused, delivery=delivery, error=error, for_good=for_good)

    def _read(self, delivery: DueDelivery) -> Dataset:
        data = (path := self._context.store.output_path(delivery.file_name)).read_bytes()
        if delivery.sha256 not in (None, hashlib.sha256(data).hexdigest()):
            raise ObjectRefused(f"It was not sent, because its file {path} is damaged")
        return dcmread(BytesIO(data))

    def _record(self) -> None:
        with self._recording:
            if not (outcomes := dict(self._unrecorded)):
                return
            with self._context.database.write() as session:
                for outcome in outcomes.values():
                    outcome(session)
            for delivery_id in outcomes:
                del self._unrecorded[delivery_id]

    def _note_failure(self, error: str) -> None:
        log.warning("Delivery to %s failed. %s", self._peer, error)
        self._context.monitor.failures.labels("delivery").inc()


def _encodings(due: Sequence[DueDelivery]) -> Encodings:
    return {(delivery.sop_class_uid, delivery.transfer_syntax_uid) for delivery in due}
