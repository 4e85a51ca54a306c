"""A sender scripted byte by byte, for what a well-behaved library will not do."""

import socket
import struct
from io import BytesIO

from pydicom.uid import ExplicitVRLittleEndian, OphthalmicPhotography8BitImageStorage
from pynetdicom import build_context
from pynetdicom.dimse_messages import C_STORE_RQ
from pynetdicom.dimse_primitives import C_STORE
from pynetdicom.dsutils import decode, encode
from pynetdicom.pdu import A_ASSOCIATE_RQ, P_DATA_TF
from pynetdicom.pdu_primitives import A_ASSOCIATE, ImplementationClassUIDNotification, MaximumLengthNotification

ABORT = b"\x07\x00\x00\x00\x00\x04\x00\x00\x00\x00"


def data_of(dataset):
    return encode(dataset, False, True)


def fragment(data, last):
    """A PDU with a piece of a data set."""
    return struct.pack(">BxLLBB", 4, len(data) + 6, len(data) + 2, 1, 2 if last else 0) + data


def command(sop_instance_uid, with_data=True):
    """The PDU that opens a C-STORE."""
    request = C_STORE()
    request.MessageID, request.Priority, request.DataSet = 1, 2, BytesIO(b"..") if with_data else None
    request.AffectedSOPClassUID = OphthalmicPhotography8BitImageStorage
    request.AffectedSOPInstanceUID = sop_instance_uid
    message = C_STORE_RQ()
    message.primitive_to_message(request)
    return P_DATA_TF(next(message.encode_msg(1, 16384))).encode()


def association_request(calling=b"CAMERA", called=b"FUNDUSD", syntax=ExplicitVRLittleEndian):
    """The PDU that asks to store 8-bit photos. The titles go in as they are."""
    context = build_context(OphthalmicPhotography8BitImageStorage, syntax)
    context.context_id = 1
    identity = ImplementationClassUIDNotification()
    identity.implementation_class_uid = "2.25.1"
    request = A_ASSOCIATE()
    request.application_context_name = "1.2.840.10008.3.1.1.1"
    request.calling_ae_title = request.called_ae_title = "ANY"
    request.presentation_context_definition_list = [context]
    request.user_information = [MaximumLengthNotification(), identity]
    encoded = A_ASSOCIATE_RQ(request).encode()
    return encoded[:10] + called.ljust(16) + calling.ljust(16) + encoded[42:]


class Wire:
    """An association for 8-bit photos. `accepted` says whether it was granted."""

    def __init__(self, port, request=None):
        self.socket = socket.create_connection(("127.0.0.1", port), 60)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._file = self.socket.makefile("rb")
        self.socket.sendall(request or association_request())
        self.answer = self.read()[0]
        self.accepted = self.answer == 2

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self._file.close()
        self.socket.close()

    def read(self):
        """The next PDU's type and body; (None, b"") once the connection is closed."""
        try:
            head = self._file.read(6)
            return (head[0], self._file.read(int.from_bytes(head[2:]))) if len(head) == 6 else (None, b"")
        except ConnectionError:
            return None, b""

    def begin(self, sop_instance_uid, data):
        self.socket.sendall(command(sop_instance_uid) + fragment(data, last=False))

    def store(self, sop_instance_uid, data):
        self.begin(sop_instance_uid, data)
        return self.finish()

    def finish(self):
        self.socket.sendall(fragment(b"", last=True))
        return self.status()

    def status(self):
        """None if there was no answer."""
        kind, body = self.read()
        return decode(BytesIO(body[6:]), True, True).Status if kind == 4 and body else None
