"""Tells a resend from other content under the same UID, where the bytes differ.

Senders write a data set out afresh: with or without VRs, group lengths, or the lengths of sequences.
"""

import hashlib
from io import SEEK_CUR
from pathlib import Path
from typing import Any

from pydicom.dataset import Dataset
from pydicom.filereader import read_dataset, read_file_meta_info
from pydicom.uid import UID

from daemon.dicom import limits
from daemon.dicom.parsing import readable
from daemon.dicom.part10 import read_meta
from daemon.exceptions import BadFile

PIXEL_DATA = 0x7FE00010
UNDEFINED = 0xFFFFFFFF


def same_content(first: Path, second: Path) -> bool:
    """False where in doubt, because both files are then kept."""
    try:
        with readable():
            return _content(first) == _content(second)
    except BadFile:
        return False


def _content(path: Path) -> tuple[dict[int, Any], bytes]:
    syntax = UID(read_file_meta_info(path).TransferSyntaxUID)
    if syntax.is_deflated:
        raise BadFile("It cannot be read in pieces.")
    with path.open("rb") as file:
        read_meta(file)

        def stop(tag: int, _: str | None, length: int) -> bool:
            if tag != PIXEL_DATA and length != UNDEFINED and file.tell() + length > 2 * limits.MAX_HEADER_BYTES:
                raise BadFile("Its header is too long.")
            return tag == PIXEL_DATA

        header = read_dataset(file, syntax.is_implicit_VR, syntax.is_little_endian, stop_when=stop)
        file.seek(8 if syntax.is_implicit_VR else 12, SEEK_CUR)  # the pixels' tag and length
        return _values(header), hashlib.file_digest(file, "sha256").digest()


def _values(dataset: Dataset) -> dict[int, Any]:
    values: dict[int, Any] = {}
    for tag in sorted(dataset.keys()):
        raw, element = dataset.get_item(tag), dataset[tag]
        if element.VR == "SQ":
            values[tag] = [_values(item) for item in element.value]
        elif tag.element:  # without VRs, a private value is only its bytes
            values[tag] = (raw.value or None) if tag.is_private else element.value
    return values
