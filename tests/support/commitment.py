"""A sender that asks for Storage Commitment."""

import queue
from contextlib import contextmanager

from pydicom.dataset import Dataset
from pydicom.uid import generate_uid
from pynetdicom import build_context, evt

from daemon.dimse.commitment import SOP_CLASS, SOP_INSTANCE
from tests.support.pacs import Pacs


class Requester(Pacs):
    def __init__(self):
        super().__init__([], ae_title="ARCHIVE")
        self.reports = queue.Queue()
        self.entity.add_supported_context(SOP_CLASS, scu_role=False, scp_role=True)
        self.handlers.append((evt.EVT_N_EVENT_REPORT, self.take))

    def take(self, event):
        self.reports.put((event.event_type, event.event_information))
        return 0, None

    @contextmanager
    def ask(self, daemon, ae_title, instances, action=1):
        request = Dataset()
        request.TransactionUID, request.ReferencedSOPSequence = generate_uid(), [Dataset() for _ in instances]
        for item, instance in zip(request.ReferencedSOPSequence, instances, strict=True):
            item.ReferencedSOPClassUID, item.ReferencedSOPInstanceUID = instance
        handlers = [(evt.EVT_N_EVENT_REPORT, self.take)]
        with daemon.associate([build_context(SOP_CLASS)], ae_title, handlers) as association:
            answer, _ = association.send_n_action(request, action, SOP_CLASS, SOP_INSTANCE)
            yield answer.Status, request.TransactionUID
