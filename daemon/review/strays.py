"""Finds a patient's files that are not filed under them: those with no ID, a broken header, or no row at all."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from io import BytesIO
from pathlib import Path

from pydicom.dataset import Dataset
from pydicom.filereader import data_element_generator
from sqlalchemy import select
from sqlalchemy.orm import Session

from daemon.dicom.header import stated_issuer
from daemon.dicom.parsing import bounded, front, parse_front, readable, text
from daemon.dicom.part10 import read_meta
from daemon.dicom.times import parse_date
from daemon.exceptions import BadFile
from daemon.runtime.store import Store
from db.models import Image, Output
from db.names import fold
from db.persons import real_birth_date

_PAST_PATIENT = 0x00101000
_STREAM = {"yield_per": 10_000}


@dataclass(frozen=True)
class Marks:
    """What tells a file as theirs."""

    ids: Collection[tuple[str, str]]  # with their issuers
    names: Collection[str]
    birth_dates: Collection[date]
    uids: Collection[str]  # of their images, and of the studies that are theirs alone

    def are_in(self, path: Path) -> bool:
        try:
            data = front(path)
            with readable():
                return self._are_in(data)
        except (OSError, BadFile):
            return False

    def _are_in(self, data: bytes) -> bool:
        header = _salvage(data)
        if identifier := text(header, "PatientID"):
            issuer = stated_issuer(header)
            if any(identifier == own and issuer in (None, own_issuer) for own, own_issuer in self.ids):
                return True
            return text(header, "SOPInstanceUID") in self.uids
        if text(header, "SOPInstanceUID") in self.uids:
            return True
        born = real_birth_date(parse_date(text(header, "PatientBirthDate")))
        if born and self.birth_dates and born not in self.birth_dates:
            return False
        if name := fold(text(header, "PatientName")):
            return name in map(fold, self.names)
        spelt = (name.encode(code, "replace") for name in self.names for code in ("utf-8", "latin-1"))
        is_broken = "Rows" not in header
        return text(header, "StudyInstanceUID") in self.uids or (is_broken and any(each in data for each in spelt))


def unfiled(session: Session, store: Store, marks: Marks) -> list[int]:
    """The ids of images that name no patient ID which could be read, and that nobody has filed."""
    nobody = Image.patient_id.is_(None), Image.claimed_patient_id.is_(None), Image.replaced_by_id.is_(None)
    rows = session.execute(select(Image.id, Image.sha256).where(*nobody)).all()
    return [image_id for image_id, sha256 in rows if marks.are_in(store.image_path(sha256))]


def without_rows(session: Session, store: Store, marks: Marks) -> Iterator[Path]:
    """Left by a crash, or by a database that failed between the file and its row."""
    columns = Image.sha256, Output.file_name
    known = {name for column in columns for name in session.scalars(select(column), execution_options=_STREAM)}
    return (path for path in store.files() if path.stem not in known and marks.are_in(path))


def _salvage(data: bytes) -> Dataset:
    """The header, or what can be read of it before it breaks."""
    with suppress(BadFile):
        if "PatientID" in (whole := parse_front(data).header) or "Rows" in whole:
            return whole
    header, file = Dataset(), BytesIO(data)
    with suppress(BadFile), readable():
        is_implicit = not data[len(read_meta(file)) + 4 :][:2].isupper()
        with bounded(file, in_values=True) as counted:
            for element in data_element_generator(counted, is_implicit, True, lambda tag, *_: tag >= _PAST_PATIENT):
                header[element.tag] = element
    return header
