"""Streams each C-STORE's data set to disk as it arrives, so that memory does not grow with a file's size."""

import threading
from collections import deque
from collections.abc import Callable
from io import BytesIO
from typing import Any

from pynetdicom.association import Association
from pynetdicom.dimse import DIMSEServiceProvider
from pynetdicom.dimse_messages import C_STORE_RQ, DIMSEMessage
from pynetdicom.pdu_primitives import P_DATA

from daemon import limits
from daemon.dicom.connection import TIMER_SECONDS, Connection, RingingQueue
from daemon.dicom.part10 import write_meta
from daemon.errors import BadFile
from daemon.store import DiskFull, Spool, Store

LARGEST_MESSAGE_BYTES = 2**22
"""For anything but an image. A commitment request for 30,000 instances fits."""

DISK_CHECK_BYTES = 2**24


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
    """An acceptor's message layer."""

    def __init__(self, association: Association, connection: Connection, store: Store) -> None:
        super().__init__(association)
        self.after_reply: deque[Callable[[], None]] = deque()  # run on the association's thread, between requests
        self._connection = connection
        self._store = store
        self._broken = False
        self._unfinished: deque[Incoming] = deque()
        self._news = threading.Event()
        self.msg_queue = RingingQueue(self._news.set)
        association.dul.to_user_queue = RingingQueue(self._news.set)

    def get_msg(self, block: bool = False) -> Any:
        while self.after_reply:
            self.after_reply.popleft()()
        self._news.clear()
        if self.msg_queue.empty() and self.dul.to_user_queue.empty():
            self._news.wait(TIMER_SECONDS)
        return super().get_msg(block)

    def receive_primitive(self, primitive: P_DATA) -> None:
        for fragment in primitive.presentation_data_value_list:  # one by one: a PDU may hold command and data
            if self._broken:
                return
            single = P_DATA()
            single.presentation_data_value_list.append(fragment)
            try:
                self._receive(single)
            except Exception:  # not DICOM, or over a limit
                self._connection.hang_up()
                self._broken = True

    def discard_unfinished(self) -> None:
        while self._unfinished:
            self._unfinished.popleft().discard()

    def _receive(self, fragment: P_DATA) -> None:
        is_command = fragment.presentation_data_value_list[0][1][0] & 1
        if is_command and isinstance(self.message, C_STORE_RQ):
            raise BadFile("A command came in the middle of a data set.")
        super().receive_primitive(fragment)
        message = self.message
        if message is None or message.data_set is None:
            return
        if max(message.encoded_command_set.tell(), message.data_set.tell()) > LARGEST_MESSAGE_BYTES:
            raise BadFile("The message is too long.")
        if isinstance(message, C_STORE_RQ) and not isinstance(message.data_set, Incoming):
            if self.msg_queue.qsize() > 1:
                raise BadFile("The sender does not wait for answers.")
            meta = self._meta(message)
            message.data_set = incoming = Incoming(lambda: self._store.spool(meta), self._store)
            self._unfinished.append(incoming)
            while len(self._unfinished) > 3:  # older than the one being served and the one waiting
                self._unfinished.popleft().discard()

    def _meta(self, message: DIMSEMessage) -> bytes:
        command = message.command_set
        syntax = self.assoc._accepted_cx[message.context_id or 0].transfer_syntax[0]
        return write_meta(command.AffectedSOPClassUID, command.AffectedSOPInstanceUID, syntax)
