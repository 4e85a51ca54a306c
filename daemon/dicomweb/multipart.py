"""Reads the DICOM files in an HTTP body as it arrives, each straight to disk."""

from collections.abc import Callable
from contextlib import suppress
from email.message import Message
from io import BytesIO

from python_multipart import MultipartParser
from python_multipart.exceptions import MultipartParseError

from daemon.dicom.parsing import is_dicom, read_meta_group, readable, text
from daemon.dicom.part10 import PREFIX, read_meta
from daemon.exceptions import BadFile, Problem
from daemon.ingest.incoming import IncomingFile
from daemon.runtime.store import Store

DICOM = "application/dicom"
FRONT_BYTES = 2**16
"""What is held back until the meta group can be told from the data set."""


class WrongMediaType(Problem):
    pass


class BrokenBody(Problem):
    pass


class BodyPart:
    """One file."""

    def __init__(self, store: Store) -> None:
        self.sop_class_uid = self.sop_instance_uid = ""  # as its meta group has them
        self._meta = b""
        self._front: bytearray | None = bytearray()
        self.file = IncomingFile(lambda: store.spool(self._meta), store)

    def write(self, data: bytes) -> None:
        if self._front is None:
            self.file.append(data)
            return
        self._front += data
        if len(self._front) >= FRONT_BYTES:
            self.flush()

    def flush(self) -> None:
        if self._front is None:
            return
        front, self._front = bytes(self._front), None
        try:
            self._read_meta(front)
        except BadFile as error:
            self.file.refuse(error)
        self.file.append(front[len(self._meta) :])

    def _read_meta(self, front: bytes) -> None:
        if not is_dicom(front):
            raise BadFile("The file is not DICOM.")
        self._meta = read_meta(BytesIO(front))
        with suppress(BadFile), readable():
            group = read_meta_group(BytesIO(self._meta[PREFIX:]))
            self.sop_class_uid = text(group, "MediaStorageSOPClassUID")[:64]
            self.sop_instance_uid = text(group, "MediaStorageSOPInstanceUID")[:64]
        if len(self._meta) == len(front):
            raise BadFile("The file has no data set.")


class BodyReader:
    """Hands each part to `take` once it is known to be whole. Close it, so that a broken one leaves no file."""

    def __init__(self, content_type: str, store: Store, take: Callable[[BodyPart], None]) -> None:
        header = Message()
        header["Content-Type"] = content_type
        self._store = store
        self._take = take
        self._part = BodyPart(store)
        self._parser: MultipartParser | None = None
        self._has_ended = False
        if header.get_content_type() == DICOM:
            return
        if header.get_content_type() != "multipart/related" or str(header.get_param("type", DICOM)).lower() != DICOM:
            raise WrongMediaType(f'The body must be multipart/related; type="{DICOM}"')
        if not (boundary := header.get_boundary()) or len(boundary) > 200:
            raise BrokenBody("The Content-Type names no usable boundary")
        self._parser = MultipartParser(
            boundary.encode("latin-1", "replace"),
            {"on_part_data": self._on_data, "on_part_end": self._on_part_end, "on_end": self._on_end},
        )

    def write(self, chunk: bytes) -> None:
        try:
            (self._parser or self._part).write(chunk)
        except MultipartParseError:  # its message quotes the body
            raise BrokenBody("The body is not a multipart message with the boundary that it names") from None

    def finish(self) -> None:
        if self._parser is None:
            self._on_part_end()
        elif not self._has_ended:
            raise BrokenBody("The body ends before its last boundary")

    def close(self) -> None:
        self._part.file.discard()

    def _on_data(self, data: bytes, start: int, end: int) -> None:
        self._part.write(data[start:end])

    def _on_part_end(self) -> None:
        self._part.flush()
        self._take(self._part)
        self._part.file.discard()
        self._part = BodyPart(self._store)

    def _on_end(self) -> None:
        self._has_ended = True
