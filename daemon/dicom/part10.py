"""The preamble and meta group that make a data set into a DICOM file."""

import struct
from collections.abc import Sequence
from io import BytesIO
from typing import BinaryIO

import imagecodecs
from pydicom.uid import DeflatedExplicitVRLittleEndian

from daemon.dicom.parsing import read_meta_group, readable

IMPLEMENTATION_UID = "2.25.205693713409826172418354092716435980211"
IMPLEMENTATION_NAME = "FUNDUSD"
PREFIX = 132
_VERSION = struct.pack("<HH4sI", 2, 1, b"OB", 2) + b"\0\1"


def read_meta(file: BinaryIO) -> bytes:
    """The bytes before the data set, where the file is left standing. A bare data set has none."""
    file.seek(PREFIX if file.read(PREFIX).endswith(b"DICM") else 0)
    with readable():
        read_meta_group(file)
    length = file.tell()
    file.seek(0)
    return file.read(length)


def write_meta(sop_class_uid: str, sop_instance_uid: str, transfer_syntax_uid: str) -> bytes:
    """The UIDs are written as a sender gave them, even if they are not valid."""
    uids = {0x02: sop_class_uid, 0x03: sop_instance_uid, 0x10: transfer_syntax_uid, 0x12: IMPLEMENTATION_UID}
    values = {element: uid_bytes(each) for element, each in uids.items()}
    group = _VERSION + b"".join(struct.pack("<HH2sH", 2, key, b"UI", len(each)) + each for key, each in values.items())
    return bytes(PREFIX - 4) + b"DICM" + struct.pack("<HH2sHI", 2, 0, b"UL", 4, len(group)) + group


def uid_bytes(uid: str | Sequence[str] | None) -> bytes:
    """Receipt waits for a few of these, over which a data set takes twenty times as long."""
    value = (uid if isinstance(uid, str) else "\\".join(uid or ())).encode("latin-1")
    return value + bytes(len(value) % 2)


def deflated(file: bytes, sop_class_uid: str, sop_instance_uid: str) -> bytes:
    """The same object, from a file in Explicit VR Little Endian."""
    data = bytes(imagecodecs.zlibng_encode(file[len(read_meta(BytesIO(file))) :]))[2:-4]  # less zlib's frame
    return write_meta(sop_class_uid, sop_instance_uid, DeflatedExplicitVRLittleEndian) + data + bytes(len(data) % 2)
