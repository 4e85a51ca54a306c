"""Small deflated files that would cost minutes or gigabytes if they were read whole."""

import struct
import zlib

from pydicom.uid import DeflatedExplicitVRLittleEndian

from daemon.dicom.part10 import read_meta, write_meta
from tests.support.photos import photo_dataset, retina
from tests.support.wire import Wire, association_request, data_of

EMPTY_ITEM = b"\xfe\xff\x00\xe0" + bytes(4)
UNDEFINED = 0xFFFFFFFF


def deflated(tag, vr, length, unit, megabytes):
    """A photo's header up to `tag`, whose value repeats `unit`."""
    header = photo_dataset(retina(32))
    meta = write_meta(header.SOPClassUID, header.SOPInstanceUID, DeflatedExplicitVRLittleEndian)
    start = data_of(header[:tag]) + struct.pack("<HH2sxxL", *divmod(tag, 2**16), vr, length or megabytes << 20)

    def block(data):  # each stands alone, so the megabyte is compressed once
        deflater = zlib.compressobj(9, wbits=-zlib.MAX_WBITS)
        return deflater.compress(data) + deflater.flush(zlib.Z_FULL_FLUSH)

    data = block(start) + block(unit * (2**20 // len(unit))) * megabytes + b"\x03\x00"
    return meta + data + bytes(len(data) % 2)


FILES = {
    "21 million items": lambda: deflated(0x00082218, b"SQ", UNDEFINED, EMPTY_ITEM, 160),
    "items after the description": lambda: deflated(0x52009230, b"SQ", UNDEFINED, EMPTY_ITEM, 160),
    "items read on first use": lambda: deflated(0x00082218, b"SQ", None, EMPTY_ITEM, 3),
    "values read on first use": lambda: deflated(0x00280030, b"UN", None, b"1\\", 3),
    "fragments": lambda: deflated(0x7FE00010, b"OB", UNDEFINED, EMPTY_ITEM, 160),
    "a gigabyte of zeros": lambda: deflated(0x7FE00010, b"OB", None, b"\0", 1000),
}


def send(port, path):
    """The status, or None."""
    with path.open("rb") as file, Wire(port, association_request(syntax=DeflatedExplicitVRLittleEndian)) as wire:
        read_meta(file)
        return wire.store("2.25.1", file.read()) if wire.accepted else None
