"""Streams each C-STORE's data set to disk as it arrives, so that memory does not grow with a file's size."""

import logging
import threading
from collections import deque
from collections.abc import Callable
from functools import partial
from io import BytesIO
from typing import Any, cast

from pynetdicom import evt
from pynetdicom.association import Association
from pynetdicom.dimse import DIMSEServiceProvider
from pynetdicom.dimse_messages import C_STORE_RQ
from pynetdicom.dimse_primitives import C_STORE
from pynetdicom.pdu_primitives import P_DATA
from pynetdicom.service_class import StorageServiceClass

from daemon.dicom import limits
from daemon.dicom.part10 import write_meta
from daemon.dimse.connection import TIMER_SECONDS, Connection, RingingQueue
from daemon.exceptions import BadFile
from daemon.runtime.logs import describe
from daemon.runtime.store import DiskFull, Spool, Store

log = logging.getLogger(__name__)

LARGEST_MESSAGE_BYTES = 2**22
"""For anything but an image. A commitment request for 30,000 instances fits."""

MOST_WAITING = 8
DISK_CHECK_BYTES = 2**24
IS_COMMAND, IS_LAST = 1, 2  # the bits of a fragment's first byte


class Incoming(BytesIO):
    """Stands in for the buffer into which pynetdicom writes a message's data set."""

    def __init__(self, open_spool: Callable[[], Spool], store: Store) -> None:
        super().__init__()
        self._open_spool = open_spool
        self._store = store
        self._spool: Spool | None = None
        self._refusal: Exception | None = None
        self._check_at = 0

    def write(self, data: Any) -> int:
        """After a refusal the rest is read and dropped, so that the sender gets a status and not a broken line."""
        if self._refusal is None:
            try:
                self._append(data)
            except (BadFile, DiskFull, OSError) as error:
                self._refusal = error.with_traceback(None)
                self.discard()
        return len(data)

    def spool(self) -> Spool:
        """The complete file. Raises whatever stopped it from being written."""
        if self._refusal or self._spool is None:
            raise self._refusal or BadFile("The request has no data set.")
        return self._spool

    def discard(self) -> None:
        if self._spool:
            self._spool.discard()

    def _append(self, data: bytes) -> None:
        size = len(data) + (self._spool.size if self._spool else 0)
        limits.check_file_size(size)
        if size >= self._check_at:
            self._store.require_room()
            self._check_at = size + DISK_CHECK_BYTES
        self._spool = self._spool or self._open_spool()
        self._spool.write(data)


class Receiver(DIMSEServiceProvider):
    """An acceptor's message layer.

    An image is served on the thread that read it. That saves two hand-overs, and the next cannot be read meanwhile.
    """

    def __init__(self, association: Association, connection: Connection, store: Store) -> None:
        super().__init__(association)
        self.after_reply: deque[Callable[[], None]] = deque()  # run on the association's thread, between requests
        self._connection = connection
        self._store = store
        self._broken = False
        self._incoming: Incoming | None = None
        self._established = threading.Event()
        self._news = threading.Event()
        self._sending = threading.Lock()
        self.msg_queue = RingingQueue(self._news.set)
        association.dul.to_user_queue = RingingQueue(self._news.set)
        association.bind(evt.EVT_ESTABLISHED, lambda _: self._established.set())

    def get_msg(self, block: bool = False) -> Any:
        while self.after_reply:
            self.after_reply.popleft()()
        self._news.clear()
        if self.msg_queue.empty() and self.dul.to_user_queue.empty():
            self._news.wait(TIMER_SECONDS)
        return super().get_msg(block)

    def send_msg(self, primitive: Any, context_id: int) -> None:
        with self._sending:  # an image's answer must not land inside a commitment's
            super().send_msg(primitive, context_id)

    def receive_primitive(self, primitive: P_DATA) -> None:
        for context_id, fragment in primitive.presentation_data_value_list:  # a PDU may hold command and data
            if self._broken:
                return
            try:
                if self._incoming is None:
                    self._take_other(context_id, fragment)
                else:
                    self._take_image(self._incoming, fragment)
            except Exception as error:  # not DICOM, or over a limit
                log.warning("Closed the connection from %s: %s", self.assoc.requestor.address, describe(error))
                self._connection.hang_up()
                self._broken = True

    def discard_unfinished(self) -> None:
        if self._incoming:
            self._incoming.discard()

    def _take_other(self, context_id: int, fragment: bytes) -> None:
        single = P_DATA()
        single.presentation_data_value_list.append((context_id, fragment))
        super().receive_primitive(single)
        if self.msg_queue.qsize() > MOST_WAITING:
            raise BadFile("It does not wait for answers.")
        message = self.message
        if message is None or message.data_set is None:
            return
        if max(message.encoded_command_set.tell(), message.data_set.tell()) > LARGEST_MESSAGE_BYTES:
            raise BadFile("Its message is too long.")
        if isinstance(message, C_STORE_RQ):
            command, syntax = message.command_set, self.assoc._accepted_cx[context_id].transfer_syntax[0]
            meta = write_meta(command.AffectedSOPClassUID, command.AffectedSOPInstanceUID, syntax)
            message.data_set = self._incoming = Incoming(partial(self._store.spool, meta), self._store)

    def _take_image(self, incoming: Incoming, fragment: bytes) -> None:
        if fragment[0] & IS_COMMAND or self.message is None:
            raise BadFile("A command came in the middle of a data set.")
        incoming.write(memoryview(fragment)[1:])
        if not fragment[0] & IS_LAST:
            return
        request = cast(C_STORE, self.message.message_to_primitive())
        context = self.assoc._accepted_cx[self.message.context_id or 0]
        self._established.wait(self.assoc.acse_timeout)
        StorageServiceClass(self.assoc).SCP(request, context)
        incoming.discard()
        self.message = self._incoming = None
