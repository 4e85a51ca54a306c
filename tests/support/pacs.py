"""A storage SCP whose behaviour a test can script."""

import socket
from collections import defaultdict
from io import BytesIO

from pydicom import dcmread
from pydicom.uid import (
    ComprehensiveSRStorage,
    EncapsulatedPDFStorage,
    SecondaryCaptureImageStorage,
    SegmentationStorage,
)
from pynetdicom import AE, evt

from tests.support.waiting import free_port

OUTPUT_CLASSES = (ComprehensiveSRStorage, SecondaryCaptureImageStorage, SegmentationStorage, EncapsulatedPDFStorage)


def no_delay(event):
    event.assoc.dul.socket.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


class Pacs:
    """`answer(event)` gives each C-STORE's status. It keeps what it answers with Success."""

    def __init__(self, classes=OUTPUT_CLASSES, tls=None, ae_title="PACS"):
        self.port = free_port()
        self.address = f"{'tls://' * bool(tls)}{ae_title}@127.0.0.1:{self.port}"
        self.answer = lambda event: 0
        self.offered = defaultdict(list)  # the bytes of every attempt, by SOP Instance UID
        self.stored = {}
        self.associations = 0
        self.entity = AE(ae_title)
        self.handlers = [(evt.EVT_C_STORE, self._store), (evt.EVT_ACCEPTED, self._count), (evt.EVT_CONN_OPEN, no_delay)]
        self._tls = tls
        for sop_class in classes:
            self.entity.add_supported_context(sop_class)

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    def start(self):
        address = "127.0.0.1", self.port
        self.entity.start_server(address, block=False, ssl_context=self._tls, evt_handlers=self.handlers)
        return self

    def stop(self):
        self.entity.shutdown()

    def objects(self, sop_class=ComprehensiveSRStorage, about=None):
        """In order of arrival; with `about`, those in that data set's study."""
        found = [each for each in list(self.stored.values()) if each.SOPClassUID == sop_class]
        return [each for each in found if about is None or each.StudyInstanceUID == about.StudyInstanceUID]

    def _count(self, event):
        self.associations += 1

    def _store(self, event):
        uid, data = event.request.AffectedSOPInstanceUID, event.encoded_dataset()
        self.offered[uid].append(data)
        status = self.answer(event)
        if status == 0:
            self.stored[uid] = dcmread(BytesIO(data))
        return status
