"""The preamble and meta group that make a data set into a DICOM file."""

from io import BytesIO
from typing import BinaryIO

import imagecodecs
from pydicom.dataset import FileMetaDataset
from pydicom.filebase import DicomBytesIO
from pydicom.filewriter import write_file_meta_info
from pydicom.uid import DeflatedExplicitVRLittleEndian

from daemon.dicom.parsing import dataset_of, read_meta_group, readable

IMPLEMENTATION_UID = "2.25.205693713409826172418354092716435980211"
IMPLEMENTATION_NAME = "FUNDUSD"
PREFIX = 132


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
    meta = FileMetaDataset(
        dataset_of(
            FileMetaInformationGroupLength=0,
            FileMetaInformationVersion=b"\0\1",
            MediaStorageSOPClassUID=sop_class_uid,
            MediaStorageSOPInstanceUID=sop_instance_uid,
            TransferSyntaxUID=transfer_syntax_uid,
            ImplementationClassUID=IMPLEMENTATION_UID,
        )
    )
    write_file_meta_info(group := DicomBytesIO(), meta, enforce_standard=False)
    return bytes(PREFIX - 4) + b"DICM" + group.getvalue()


def deflated(file: bytes, sop_class_uid: str, sop_instance_uid: str) -> bytes:
    """The same object, from a file in Explicit VR Little Endian."""
    data = bytes(imagecodecs.zlibng_encode(file[len(read_meta(BytesIO(file))) :]))[2:-4]  # less zlib's frame
    return write_meta(sop_class_uid, sop_instance_uid, DeflatedExplicitVRLittleEndian) + data + bytes(len(data) % 2)
