"""All that leans on pynetdicom's internals, for which pyproject.toml holds it to one minor version.

As shipped it believes any PDU length, waits for ever on a peer that stalls, keeps whole images in memory or leaves
their files behind, can lose the answer to a call, and spends a third of a core on thirty idle associations.
"""

import logging
import queue
import struct
import threading
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from io import BytesIO
from typing import Any, cast

from pynetdicom import AE, evt
from pynetdicom.association import Association
from pynetdicom.dimse import DIMSEServiceProvider
from pynetdicom.dimse_messages import C_STORE_RQ
from pynetdicom.dimse_primitives import C_STORE
from pynetdicom.pdu_primitives import P_DATA
from pynetdicom.service_class import StorageServiceClass
from pynetdicom.transport import T_CONNECT, AssociationSocket, RequestHandler

from daemon.dicom.part10 import uid_bytes, write_meta
from daemon.dimse.connection import Connection
from daemon.exceptions import BadFile
from daemon.ingest.incoming import IncomingFile
from daemon.runtime.logs import describe
from daemon.runtime.store import Store

log = logging.getLogger(__name__)

LARGEST_MESSAGE_BYTES = 2**22
"""For anything but an image. A commitment request for 30,000 instances fits."""

MOST_WAITING = 8
IS_COMMAND, IS_LAST = 1, 2  # the bits of a fragment's first byte
_FRAGMENT_HEAD_BYTES = 6


def _pause(connection: Connection) -> float:
    """Between two looks for work: pynetdicom's millisecond, and longer as the association lies idle."""
    return min(0.1, max(0.001, connection.idle_seconds / 10))


class _Transport(AssociationSocket):
    """Reads through a `Connection`, beginning with what has been `read` from it already."""

    def __init__(self, association: Association, connection: Connection, read: bytes = b"") -> None:
        super().__init__(association, client_socket=connection.socket)
        self._connection = connection
        self._read = read
        association.dul._run_loop_delay = 0  # `ready` waits instead

    @property
    def ready(self) -> bool:
        dul = self.assoc.dul
        state = dul.state_machine.current_state
        if not dul.event_queue.empty():
            return False
        if state == "Sta1" or self._connection.socket.fileno() < 0:  # not begun, or over
            time.sleep(0.001)
            return False
        return bool(self._read) or self._connection.has_data(_pause(self._connection))

    def recv(self, nr_bytes: int) -> bytearray:
        if self._read:
            data, self._read = self._read[:nr_bytes], self._read[nr_bytes:]
            return bytearray(data)
        try:
            return self._connection.read(nr_bytes)
        except OSError as error:
            if self.assoc.is_acceptor:
                log.warning("Closed the connection from %s: %s", self.assoc.requestor.address, describe(error))
            raise

    def send(self, bytestream: bytes) -> None:
        super().send(bytestream)
        self._connection.note_sent()

    def connect(self, primitive: T_CONNECT) -> None:
        primitive.result = "Evt2"  # connected
        self.provider_queue.put(primitive)


class _Answers(DIMSEServiceProvider):
    """pynetdicom's idle thread looks for requests, and can take the next call's answer instead and drop it."""

    def get_msg(self, block: bool = False) -> Any:
        return super().get_msg(block) if block else (None, None)


class Requestor(AE):
    """Requests one association over an open connection: pynetdicom tells only its log why one could not be made."""

    def __init__(self, connection: Connection) -> None:
        super().__init__()
        self._connection = connection
        self._association: Association | None = None

    def close(self) -> None:
        self._connection.hang_up()
        if self._association:
            self._association.kill()

    def _create_socket(self, assoc: Association, *_: Any, **__: Any) -> AssociationSocket:
        self._association, assoc.dimse = assoc, _Answers(assoc)
        transport = _Transport(assoc, self._connection)
        assoc.dul.event_queue.get()  # "a peer has connected", which is only for an acceptor
        return transport


def serve(handler: RequestHandler, connection: Connection, request: bytes, store: Store) -> Association:
    """Runs to its end the association whose A-ASSOCIATE-RQ has been read."""
    association = handler._create_association()
    association.dul.event_queue.get()  # the stock socket announced the connection; ours does so again
    association.dul.socket = _Transport(association, connection, request)
    association.dimse = receiver = Receiver(association, connection, store)
    # Without this, a request that cannot be decoded keeps its place until the timeout.
    association.bind(evt.EVT_CONN_CLOSE, lambda _: association.dul.to_user_queue.put(None))  # type: ignore[arg-type]
    try:
        association.start()
        association.join()
    finally:
        connection.hang_up()
        association.kill()
        receiver.discard_unfinished()
    return association


class Incoming(IncomingFile, BytesIO):
    """Stands in for the buffer into which pynetdicom writes a message's data set."""

    def write(self, data: Any) -> int:
        self.append(data)
        return len(data)


def _single(context_id: int, fragment: bytes) -> P_DATA:
    single = P_DATA()
    single.presentation_data_value_list.append((context_id, fragment))
    return single


def _success(answer: Any) -> bytes | None:
    """The command set, if this is a C-STORE's plain Success. pynetdicom's encoding is a twentieth of a receipt."""
    if not (isinstance(answer, C_STORE) and answer.Status == 0):
        return None
    values = {
        0x0002: uid_bytes(answer.AffectedSOPClassUID),
        0x0100: struct.pack("<H", 0x8001),  # C-STORE-RSP
        0x0120: struct.pack("<H", answer.MessageIDBeingRespondedTo),
        0x0800: struct.pack("<H", 0x0101),  # no data set
        0x0900: struct.pack("<H", answer.Status),
        0x1000: uid_bytes(answer.AffectedSOPInstanceUID),
    }
    group = b"".join(struct.pack("<HHI", 0, element, len(value)) + value for element, value in values.items())
    return struct.pack("<HHII", 0, 0, 4, len(group)) + group


class Receiver(DIMSEServiceProvider):
    """An acceptor's message layer. An image is stored on the thread that read it, so the next cannot pile up."""

    def __init__(self, association: Association, connection: Connection, store: Store) -> None:
        super().__init__(association)
        self.after_reply: deque[Callable[[], None]] = deque()  # run on the association's thread, between requests
        self._connection = connection
        self._store = store
        self._broken = False
        self._incoming: Incoming | None = None
        self._established = threading.Event()
        self._sending = threading.Lock()
        association.bind(evt.EVT_ESTABLISHED, lambda _: self._established.set())

    def get_msg(self, block: bool = False) -> Any:
        while self.after_reply:
            self.after_reply.popleft()()
        try:
            return self.msg_queue.get(timeout=max(0.01, _pause(self._connection)))
        except queue.Empty:
            return None, None

    def send_msg(self, primitive: Any, context_id: int) -> None:
        with self._sending:  # an image's answer must not land inside a commitment's
            success = _success(primitive)
            if success and not 0 < self.maximum_pdu_size < len(success) + _FRAGMENT_HEAD_BYTES:
                self.dul.send_pdu(_single(context_id, bytes([IS_COMMAND | IS_LAST]) + success))
            else:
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
        super().receive_primitive(_single(context_id, fragment))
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
        self._connection.is_storing = True
        StorageServiceClass(self.assoc).SCP(request, context)
        self._connection.note_sent()
        self._connection.is_storing = False
        incoming.discard()
        self.message = self._incoming = None
