"""Tells a resend from a correction, and both from other pixels under the same UID, where the bytes differ.

Senders write a data set out afresh: with or without VRs, group lengths, or the lengths of sequences.
"""

import hashlib
import subprocess
import sys
from dataclasses import dataclass
from enum import Enum
from io import SEEK_CUR
from pathlib import Path
from typing import Any, BinaryIO

from pydicom.dataset import Dataset
from pydicom.encaps import generate_fragments, parse_basic_offsets
from pydicom.filereader import read_dataset
from pydicom.uid import UID, ExplicitVRLittleEndian, ImplicitVRLittleEndian

from daemon.dicom import limits
from daemon.dicom.parsing import bounded, parse_front, readable, text
from daemon.dicom.part10 import read_meta
from daemon.exceptions import BadFile

PIXEL_DATA = 0x7FE00010
UNDEFINED = 0xFFFFFFFF
DECODING_SECONDS = 25


class Likeness(Enum):
    SAME = "the same values and pixels"
    OTHER_HEADER = "the same pixels"
    TRANSCODED = "the same picture in another transfer syntax"
    OTHER = "another picture, or in doubt"


@dataclass(frozen=True)
class Content:
    path: Path
    syntax: str  # of the pixels
    size: tuple[Any, Any]
    values: dict[int, Any] | None = None  # these two unless it is deflated, or broken before its pixels
    pixels: bytes | None = None  # their digest

    def likeness(self, other: Content) -> Likeness:
        if self.values is not None and (self.values, self.pixels) == (other.values, other.pixels):
            return Likeness.SAME
        if self.size != other.size or None in self.size:
            return Likeness.OTHER
        if self.syntax == other.syntax and self.values is not None and other.values is not None:
            return Likeness.OTHER_HEADER if self.pixels and self.pixels == other.pixels else Likeness.OTHER
        return Likeness.TRANSCODED if _decode_alike(self.path, other.path) else Likeness.OTHER


def read_content(path: Path) -> Content:
    syntax, size = UID(ImplicitVRLittleEndian), (None, None)
    try:
        with readable():
            front = parse_front(path)
            syntax = UID(text(front.meta, "TransferSyntaxUID") or syntax)
            size = front.header.get("Rows"), front.header.get("Columns")
            values, pixels = (None, None) if syntax.is_transfer_syntax and syntax.is_deflated else _read(path, syntax)
    except BadFile:
        values = pixels = None
    return Content(path, ExplicitVRLittleEndian if syntax == ImplicitVRLittleEndian else syntax, size, values, pixels)


def _read(path: Path, syntax: UID) -> tuple[dict[int, Any], bytes | None]:
    lengths = []
    with path.open("rb") as file:
        read_meta(file)

        def stop(tag: int, _: str | None, length: int) -> bool:
            if tag == PIXEL_DATA:
                lengths.append(length)
            elif length != UNDEFINED and file.tell() + length > 2 * limits.MAX_HEADER_BYTES:
                raise BadFile("Its header is too long.")
            return tag == PIXEL_DATA

        with bounded(file, in_values=True) as counted:
            header = read_dataset(counted, syntax.is_implicit_VR, syntax.is_little_endian, stop_when=stop)
        file.seek(8 if header.original_encoding[0] else 12, SEEK_CUR)  # the pixels' tag and length
        return _values(header), _digest(file, lengths[-1]) if any(lengths) else None


def _digest(file: BinaryIO, length: int) -> bytes:
    """Without the offset table and the division into fragments, which a PACS may change."""
    digest = hashlib.sha256()
    if length == UNDEFINED:
        parse_basic_offsets(file)
        for fragment in generate_fragments(file):
            digest.update(fragment)
    else:
        while chunk := file.read(min(length, 2**20)):
            digest.update(chunk)
            length -= len(chunk)
    return digest.digest()


def _decode_alike(first: Path, second: Path) -> bool:
    command = [sys.executable, "-m", "daemon.ingest.decoded", str(first.resolve()), str(second.resolve())]
    try:
        done = subprocess.run(command, capture_output=True, timeout=DECODING_SECONDS, cwd=Path(__file__).parents[2])
    except subprocess.TimeoutExpired:
        return False
    return done.returncode == 0


def _values(dataset: Dataset) -> dict[int, Any]:
    values: dict[int, Any] = {}
    for tag in sorted(dataset.keys()):
        raw, element = dataset.get_item(tag), dataset[tag]
        if element.VR == "SQ":
            values[tag] = [_values(item) for item in element.value]
        elif tag.element:  # without VRs, a private value is only its bytes
            values[tag] = (raw.value or None) if tag.is_private else element.value
    return values
