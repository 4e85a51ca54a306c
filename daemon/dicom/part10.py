"""The preamble and meta group that make a data set into a DICOM file."""

import struct
import zlib
from io import BytesIO
from typing import BinaryIO

from pydicom.filereader import read_dataset
from pydicom.uid import DeflatedExplicitVRLittleEndian

from daemon.dicom.parsing import readable

IMPLEMENTATION_UID = "2.25.205693713409826172418354092716435980211"
IMPLEMENTATION_NAME = "FUNDUSD"
PREFIX = 132


def read_meta(file: BinaryIO) -> bytes:
    """The bytes before the data set, where the file is left standing. A bare data set has none."""
    file.seek(PREFIX if file.read(PREFIX).endswith(b"DICM") else 0)
    with readable():
        read_dataset(file, False, True, stop_when=lambda tag, *_: tag >> 16 != 2)
    length = file.tell()
    file.seek(0)
    return file.read(length)


def write_meta(sop_class_uid: str, sop_instance_uid: str, transfer_syntax_uid: str) -> bytes:
    """Packed by hand: pydicom takes longer over these six elements than the disk takes over a photo."""
    group = struct.pack("<HH2sHL", 2, 1, b"OB", 0, 2) + b"\0\1"
    for element, uid in {
        2: sop_class_uid,
        3: sop_instance_uid,
        16: transfer_syntax_uid,
        18: IMPLEMENTATION_UID,
    }.items():
        value = uid.encode("ascii", "replace") + b"\0" * (len(uid) % 2)
        group += struct.pack("<HH2sH", 2, element, b"UI", len(value)) + value
    return bytes(PREFIX - 4) + b"DICM" + struct.pack("<HH2sHL", 2, 0, b"UL", 4, len(group)) + group


def deflated(file: bytes, sop_class_uid: str, sop_instance_uid: str) -> bytes:
    """The same object, from a file in Explicit VR Little Endian."""
    data = zlib.compress(memoryview(file)[len(read_meta(BytesIO(file))) :], 1, -zlib.MAX_WBITS)
    return write_meta(sop_class_uid, sop_instance_uid, DeflatedExplicitVRLittleEndian) + data + bytes(len(data) % 2)
