"""Rejection notes: Key Object documents by which a PACS says that images are wrong (IHE IOCM)."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pydicom.uid import KeyObjectSelectionDocumentStorage

from daemon.dicom.limits import MAX_HEADER_BYTES
from daemon.dicom.parsing import code_values, parse_document, readable
from daemon.exceptions import BadFile

REASONS = {
    "113001": "The PACS rejected it for quality reasons.",
    "113037": "The PACS rejected it for patient safety reasons.",
    "113038": "The PACS rejected it as taken for the wrong worklist entry.",
}
"""113039, an expired retention period, says nothing against an image."""

# Referenced SOP Instance UID and its length, in each encoding. A note may hold more items than pydicom may read.
_REFERENCE = re.compile(rb"\x08\x00\x55\x11(?:UI(.)\0|(.)\0\0\0)|\x00\x08\x11\x55UI\0(.)", re.DOTALL)


@dataclass(frozen=True)
class RejectionNote:
    reason: str
    sop_instance_uids: list[str]


def note_in(path: Path, sop_class_uid: str) -> RejectionNote | None:
    """None for any other object, and where the title cannot be read. Raises BadFile for a note too long to heed."""
    if sop_class_uid != KeyObjectSelectionDocumentStorage:
        return None
    try:
        with readable():
            document = parse_document(path)
            titles = sorted(code_values(document.header, "ConceptNameCodeSequence") & REASONS.keys())
    except BadFile:
        return None
    if not titles:
        return None
    if max(path.stat().st_size, len(document.rest.obj)) > MAX_HEADER_BYTES:  # type: ignore[arg-type]
        raise BadFile(f"The rejection note is over {MAX_HEADER_BYTES >> 20} MiB: send several.")
    return RejectionNote(REASONS[titles[0]], list(dict.fromkeys(filter(None, _references(bytes(document.rest))))))


def _references(data: bytes) -> Iterator[str]:
    for found in _REFERENCE.finditer(data):
        length = ord(found[1] or found[2] or found[3])
        yield data[found.end() : found.end() + length].decode("latin-1").replace("\0", "").strip()
