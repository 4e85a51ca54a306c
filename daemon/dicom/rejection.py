"""Rejection notes: Key Object documents by which a PACS says that images are wrong (IHE IOCM)."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pydicom.dataset import Dataset
from pydicom.uid import KeyObjectSelectionDocumentStorage

from daemon.dicom.parsing import code_values, items, parse_document, readable, text
from daemon.exceptions import BadFile

REASONS = {
    "113001": "The PACS rejected it for quality reasons.",
    "113037": "The PACS rejected it for patient safety reasons.",
    "113038": "The PACS rejected it as taken for the wrong worklist entry.",
}
"""113039, an expired retention period, says nothing against an image."""


@dataclass(frozen=True)
class RejectionNote:
    reason: str
    sop_instance_uids: list[str]


def note_in(path: Path, sop_class_uid: str) -> RejectionNote | None:
    """None for any other object, and for one that cannot be read."""
    if sop_class_uid == KeyObjectSelectionDocumentStorage:
        with suppress(BadFile):
            return _read(parse_document(path))
    return None


def _read(document: Dataset) -> RejectionNote | None:
    with readable():
        titles = sorted(code_values(document, "ConceptNameCodeSequence") & REASONS.keys())
        studies = items(document, "CurrentRequestedProcedureEvidenceSequence")
        series = [each for study in studies for each in items(study, "ReferencedSeriesSequence")]
        holders = [*series, *items(document, "ContentSequence")]
        references = (each for holder in holders for each in items(holder, "ReferencedSOPSequence"))
        uids = [uid for each in references if (uid := text(each, "ReferencedSOPInstanceUID"))]
    return RejectionNote(REASONS[titles[0]], uids) if titles else None
