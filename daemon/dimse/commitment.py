"""Storage Commitment as an SCP: tells a sender which of its objects are safe with us."""

import logging
from datetime import timedelta
from functools import partial
from io import BytesIO
from typing import Any, cast

from pydicom.dataset import Dataset
from pydicom.uid import UID
from pynetdicom import build_context, build_role, evt
from pynetdicom.association import Association
from pynetdicom.dimse_messages import N_EVENT_REPORT_RSP
from pynetdicom.dimse_primitives import N_EVENT_REPORT
from pynetdicom.dsutils import encode
from pynetdicom.presentation import PresentationContextTuple
from sqlalchemy import bindparam, select, update

from daemon.context import Context
from daemon.dicom.parsing import items, readable, text
from daemon.dimse.association import CallFailed, associate
from daemon.dimse.internals import Receiver
from daemon.exceptions import BadFile
from daemon.runtime.logs import describe
from daemon.runtime.store import is_sound
from daemon.settings.peers import Peer
from db import audit, retention
from db.clock import now
from db.errors import DatabaseError
from db.models import Commitment, Image, Output
from db.queues import tasks
from db.terms import Action

log = logging.getLogger(__name__)

SOP_CLASS = UID("1.2.840.10008.1.20.1")
SOP_INSTANCE = UID("1.2.840.10008.1.20.1.1")
PROCESSING_FAILURE = 0x0110
NO_SUCH_INSTANCE = 0x0112
INVALID_ARGUMENT = 0x0115
CLASS_CONFLICT = 0x0119
NO_SUCH_ACTION = 0x0123

LONGEST_WAIT = timedelta(minutes=10)
MOST_AT_ONCE = 500
MOST_TRIES = 150  # about a day
_DUE = select(Commitment).where(tasks.is_due(Commitment, bindparam("now"))).limit(100)


class Commitments:
    """Answers on a new association where the sender's address is known, and otherwise on the sender's own."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._job = context.scheduler.add("Storage Commitment", self._call_back)

    def handlers(self) -> list[Any]:
        return [(evt.EVT_N_ACTION, self._accept)]

    def _accept(self, event: evt.Event) -> tuple[int, None]:
        if event.action_type != 1 or event.context.abstract_syntax != SOP_CLASS:
            return NO_SUCH_ACTION, None
        try:
            request = _read_request(event)
        except BadFile:
            return INVALID_ARGUMENT, None
        if peer := self._return_address(request):
            reply = self._job.wake
        else:
            request.due_at = now() + timedelta(seconds=self._context.settings.network_timeout_seconds)
            reply = partial(self._answer_here, event.assoc, event.context, request)
        with self._context.database.write() as session:
            session.add(request)
        log.debug("Storage Commitment %d will be answered to %s", request.id, peer or "its own association")
        cast(Receiver, event.assoc.dimse).after_reply.append(reply)
        return 0x0000, None

    def _return_address(self, request: Commitment) -> Peer | None:
        settings = self._context.settings
        sender = settings.sender(request.sender, request.address)
        if sender and sender.commitment_port:
            tls = settings.listens_with_tls
            return Peer(ae_title=sender.ae_title, host=request.address, port=sender.commitment_port, tls=tls)
        nodes = (peer for peer in settings.destinations if isinstance(peer, Peer))
        return next((peer for peer in nodes if peer.ae_title == request.sender), None)

    def _answer_here(self, association: Association, context: PresentationContextTuple, request: Commitment) -> None:
        """Does not wait for the response, because the sender may rather release, or send its next image."""
        message = N_EVENT_REPORT()
        message.MessageID = request.id % 2**16
        message.AffectedSOPClassUID, message.AffectedSOPInstanceUID = SOP_CLASS, SOP_INSTANCE
        try:
            report = self._report(request)
        except DatabaseError as error:
            self._fail(request, describe(error))
            return
        message.EventTypeID = _event_type(report)
        syntax = context.transfer_syntax
        encoded = encode(report, syntax.is_implicit_VR, syntax.is_little_endian, syntax.is_deflated)
        message.EventInformation = BytesIO(encoded or b"")

        def on_message(event: evt.Event) -> None:
            command = event.message.command_set
            if isinstance(event.message, N_EVENT_REPORT_RSP) and command.MessageIDBeingRespondedTo == message.MessageID:
                self._conclude(request, report, command)

        association.bind(evt.EVT_DIMSE_RECV, on_message)
        association.dimse.send_msg(message, context.context_id)

    def _call_back(self) -> None:
        with self._context.database.read() as session:
            requests = session.scalars(_DUE, {"now": now()}).all()
        for request in requests:
            peer = self._return_address(request)
            if peer is None:
                self._fail(request, f"{request.sender} did not wait for the answer: set its commitment_port", 1)
                continue
            report, role = self._report(request), build_role(SOP_CLASS, scp_role=True)
            try:
                with associate(self._context.settings, peer, [build_context(SOP_CLASS)], ext_neg=[role]) as association:
                    answer, _ = association.send_n_event_report(report, _event_type(report), SOP_CLASS, SOP_INSTANCE)
            except (CallFailed, RuntimeError) as error:  # RuntimeError: the peer left before we could speak
                self._fail(request, f"{peer}: {describe(error)}")
            else:
                self._conclude(request, report, answer)

    def _conclude(self, request: Commitment, report: Dataset, answer: Dataset) -> None:
        if answer.get("Status") != 0x0000:
            self._fail(request, f"{request.sender} did not accept the answer")
            return
        detail = f"{len(items(report, 'ReferencedSOPSequence'))} of {len(request.instances)} instances committed"
        with self._context.database.write() as session:
            tasks.finish(session, Commitment, request.id)
            session.execute(update(Commitment).where(Commitment.id == request.id).values(instances=[]))
            audit.record(session, f"{request.sender}@{request.address}", Action.COMMIT, detail)

    def _fail(self, request: Commitment, error: str, most_tries: int = MOST_TRIES) -> None:
        log.warning("Storage Commitment %d was not answered. %s", request.id, error)
        self._context.monitor.failures.labels("commitment").inc()
        with self._context.database.write() as session:
            tasks.fail(session, Commitment, [request.id], error, LONGEST_WAIT, most_tries)

    def _report(self, request: Commitment) -> Dataset:
        for start in range(0, len(request.instances), MOST_AT_ONCE):
            with self._context.database.write() as session:
                retention.commit(session, [uid for _, uid in request.instances[start : start + MOST_AT_ONCE]])
        safe: list[Dataset] = []
        failed: list[Dataset] = []
        for sop_class_uid, sop_instance_uid in request.instances:
            item = Dataset()
            item.ReferencedSOPClassUID, item.ReferencedSOPInstanceUID = sop_class_uid, sop_instance_uid
            if reason := self._failure_reason(sop_class_uid, sop_instance_uid):
                item.FailureReason = reason
            (failed if reason else safe).append(item)
        report = Dataset()
        report.TransactionUID = request.transaction_uid
        if safe:
            report.ReferencedSOPSequence = safe
        if failed:
            report.FailedSOPSequence = failed
        return report

    def _failure_reason(self, sop_class_uid: str, sop_instance_uid: str) -> int | None:
        """The sender may delete its copy on our word, so ours is read back and checked against its hash."""
        store = self._context.store
        with self._context.database.read() as session:
            images = session.scalars(select(Image).where(Image.sop_instance_uid == sop_instance_uid)).all()
            outputs = session.scalars(select(Output).filter_by(sop_instance_uid=sop_instance_uid, dropped=False)).all()
        if not images and not outputs:
            return NO_SUCH_INSTANCE
        if sop_class_uid not in {each.sop_class_uid for each in images} | {each.sop_class_uid for each in outputs}:
            return CLASS_CONFLICT
        intact = [is_sound(store.image_path(image.sha256)) for image in images]
        intact += [store.output_path(output.file_name).exists() for output in outputs]
        return None if all(intact) else PROCESSING_FAILURE


def _read_request(event: evt.Event) -> Commitment:
    with readable():
        information = event.action_information
        transaction_uid = text(information, "TransactionUID")
        instances = [
            [text(item, "ReferencedSOPClassUID"), text(item, "ReferencedSOPInstanceUID")]
            for item in items(information, "ReferencedSOPSequence")
        ]
    if not transaction_uid or not instances:
        raise BadFile("The request names no transaction or no instance.")
    peer = event.assoc.requestor
    return Commitment(transaction_uid=transaction_uid, sender=peer.ae_title, address=peer.address, instances=instances)


def _event_type(report: Dataset) -> int:
    return 2 if "FailedSOPSequence" in report else 1
