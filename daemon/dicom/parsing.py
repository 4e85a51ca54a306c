"""DICOM files as bytes: splits one at its pixels, and reads values that devices may have written wrongly."""

import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import BinaryIO, cast

from pydicom import config, uid
from pydicom.dataset import Dataset
from pydicom.filereader import read_dataset
from pydicom.multival import MultiValue

from daemon.dicom import limits
from daemon.exceptions import BadFile

# Devices break the rules on values all the time, and pydicom's warnings about that would quote patient data in the log.
config.settings.reading_validation_mode = config.IGNORE

_PREAMBLE = 128
_USUAL_HEADER_BYTES = 2**15
_PIECE_BYTES = 2**10  # deflated; a thousand times as much at most, inflated
_LONGEST_TAG_BYTES = 12
_PAST_DESCRIPTION = 0x00281100  # palettes, private data, documents and per-frame groups follow
_PAST_TITLE = 0x0040A044
_PIXEL_DATA = 0x7FE00010
_ITEM_TAGS = (b"\xfe\xff\x00\xe0", b"\xff\xfe\xe0\x00")  # in either byte order
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f]")


@dataclass(frozen=True)
class DicomFile:
    header: Dataset  # values are converted on first use, which may fail: read them inside `readable`
    meta: Dataset
    syntax: uid.UID
    rest: memoryview  # what was not read: after `parse`, from the Pixel Data tag to the end of the file


class _CountingReader:
    """Counts a part for every two reads, which is what pydicom spends on an element."""

    def __init__(self, file: BinaryIO, in_values: bool) -> None:
        self.seek, self.tell = file.seek, file.tell
        self.parts = 0.0
        self._file = file
        self._marks = (*_ITEM_TAGS, b"\\") if in_values else ()

    def read(self, size: int = -1) -> bytes:
        data = self._file.read(size)
        self.parts += 0.5 + (sum(map(data.count, self._marks)) if len(data) > _LONGEST_TAG_BYTES else 0)
        if self.parts > limits.MAX_HEADER_PARTS:
            raise OverflowError
        return data


@contextmanager
def bounded(file: BinaryIO, in_values: bool = False) -> Iterator[BinaryIO]:
    """For pydicom to read foreign bytes from. `in_values` also counts what it would split off later, on first use."""
    reader = _CountingReader(file, in_values)
    try:
        yield cast(BinaryIO, reader)
    finally:  # pydicom turns the reader's error into one of its own
        if reader.parts > limits.MAX_HEADER_PARTS:
            raise BadFile(f"The file has more than the limit of {limits.MAX_HEADER_PARTS:,} elements and items.")


def is_dicom(data: bytes) -> bool:
    """A Part 10 file, or a bare data set as old archives hold them. The first 132 bytes are enough."""
    return data.startswith(b"DICM", _PREAMBLE) or (data[:2] in (b"\x02\x00", b"\x08\x00") and data[3:4] == b"\x00")


@contextmanager
def readable(problem: str = "The DICOM header is damaged or incomplete.") -> Iterator[None]:
    """The boundary around parsers of foreign bytes, which fail with any kind of exception."""
    try:
        yield
    except BadFile, MemoryError:
        raise
    except Exception as error:
        raise BadFile(problem) from error


def parse(data: bytes) -> DicomFile:
    """Reads up to the pixels, which it neither copies nor checks. `parse_front` comes first, for its limits."""
    return _parse(data, _PIXEL_DATA, limits.MAX_FILE_BYTES)


def front(source: bytes | Path, length: int = limits.MAX_HEADER_BYTES + 1) -> bytes:
    """By default, as much of a file as `parse_front` may need."""
    if isinstance(source, bytes):
        return source[:length]
    with source.open("rb") as file:
        return file.read(length)


def parse_front(source: bytes | Path) -> DicomFile:
    """Reads who, when and what, at a cost that does not grow with the file."""
    with suppress(BadFile):
        file = _parse(front(source, _USUAL_HEADER_BYTES), _PAST_DESCRIPTION, limits.MAX_HEADER_BYTES)
        stopped_at_its_tag = len(file.rest) > _LONGEST_TAG_BYTES  # and not for lack of bytes
        if "Rows" in file.header and stopped_at_its_tag:
            return file
    return _parse(front(source), _PAST_DESCRIPTION, limits.MAX_HEADER_BYTES)


def parse_document(source: bytes | Path) -> DicomFile:
    """Reads a structured document up to its title. `rest` holds as much as `front` does."""
    return _parse(front(source), _PAST_TITLE, limits.MAX_HEADER_BYTES)


def _parse(data: bytes, stop_tag: int, most_bytes: int) -> DicomFile:
    if not is_dicom(data):
        raise BadFile("The file is not DICOM.")
    stream = BytesIO(data)
    stream.seek(_PREAMBLE + 4 if data.startswith(b"DICM", _PREAMBLE) else 0)
    is_front = most_bytes == limits.MAX_HEADER_BYTES
    with readable():
        meta = read_meta_group(stream)
        syntax = uid.UID(text(meta, "TransferSyntaxUID") or uid.ImplicitVRLittleEndian)
        if syntax == uid.DeflatedExplicitVRLittleEndian:
            data = (_inflate_front if is_front else _inflate)(memoryview(data)[stream.tell() :])
            stream, syntax = BytesIO(data), uid.ExplicitVRLittleEndian
        implicit, little_endian = syntax == uid.ImplicitVRLittleEndian, syntax != uid.ExplicitVRBigEndian
        with bounded(stream, in_values=is_front) as file:
            header = read_dataset(file, implicit, little_endian, stop_when=lambda tag, *_: int(tag) >= stop_tag)
    if stream.tell() > most_bytes:
        raise BadFile(f"The DICOM header is larger than the limit of {most_bytes >> 20} MiB.")
    return DicomFile(header, meta, syntax, memoryview(data)[stream.tell() :])


def read_meta_group(file: BinaryIO) -> Dataset:
    with bounded(file, in_values=True) as reader:
        return read_dataset(reader, False, True, stop_when=lambda tag, *_: tag >> 16 != 2)


def _inflate_front(deflated: memoryview) -> bytes:
    return zlib.decompressobj(-zlib.MAX_WBITS).decompress(deflated, limits.MAX_HEADER_BYTES + 1)


def _inflate(deflated: memoryview) -> bytes:
    """Its size is found first, in pieces, so that no memory is spent on a file that is refused."""
    inflater, size = zlib.decompressobj(-zlib.MAX_WBITS), 0
    for start in range(0, len(deflated), _PIECE_BYTES):
        size += 0 if inflater.eof else len(inflater.decompress(deflated[start : start + _PIECE_BYTES]))
        if size > limits.MAX_INFLATED_BYTES:
            raise BadFile(f"The deflated file expands past the limit of {limits.MAX_INFLATED_BYTES >> 20} MiB.")
    if not inflater.eof:
        raise BadFile("The deflated file is truncated. Export or send it again.")
    return zlib.decompress(deflated, -zlib.MAX_WBITS, size)


def dataset_of(**attributes: object) -> Dataset:
    """A sequence's items may be dictionaries."""
    dataset = Dataset()
    for keyword, value in attributes.items():
        if isinstance(value, list):
            value = [dataset_of(**each) if isinstance(each, dict) else each for each in value]
        setattr(dataset, keyword, value)
    return dataset


def encode(dataset: Dataset) -> bytes:
    """A Part 10 file."""
    file = BytesIO()
    dataset.save_as(file, enforce_file_format=True)
    return file.getvalue()


def texts(dataset: Dataset, keyword: str) -> list[str]:
    """Each value of an attribute, without padding or control characters."""
    value = dataset.get(keyword)
    values = value if isinstance(value, MultiValue | list) else [] if value is None else [value]
    return [_CONTROL_CHARACTERS.sub("", str(each)).strip() for each in values]


def text(dataset: Dataset, keyword: str) -> str:
    return "\\".join(texts(dataset, keyword))


def numbers(dataset: Dataset, keyword: str) -> list[float]:
    """Empty where the attribute is absent or holds anything but numbers."""
    try:
        return [float(each) for each in texts(dataset, keyword)]
    except ValueError:
        return []


def items(dataset: Dataset, keyword: str) -> list[Dataset]:
    return list(dataset.get(keyword) or ())


def code_values(dataset: Dataset, keyword: str) -> set[str]:
    """The codes in a sequence. Schemes count as values, because one device swaps the two."""
    return {text(item, part) for item in items(dataset, keyword) for part in ("CodeValue", "CodingSchemeDesignator")}
