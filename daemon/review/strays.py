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

from daemon.dicom.parsing import bounded, front, parse_front, readable, text
from daemon.dicom.part10 import read_meta
from daemon.dicom.times import parse_date
from daemon.exceptions import BadFile
from daemon.runtime.store import Store
from db.models import Image, Output
from db.names import fold
from db.persons import real_birth_date

_PAST_SERIES = 0x00200010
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
            return self._are_in(front(path))
        except FileNotFoundError:
            return False

    def _are_in(self, data: bytes) -> bool:
        header = _salvage(data)
        identifier, issuer = _value(header, "PatientID"), _value(header, "IssuerOfPatientID")
        if any(identifier == own and issuer in ("", own_issuer) for own, own_issuer in self.ids):
            return True
        if _value(header, "SOPInstanceUID") in self.uids:
            return True
        is_broken = "SeriesInstanceUID" not in header and "Rows" not in header
        if identifier and (not is_broken or any(identifier == own for own, _ in self.ids)):
            return False  # where a header breaks, what passes for its ID may be cut short, or garbage
        born = real_birth_date(parse_date(_value(header, "PatientBirthDate")))
        if born and self.birth_dates and born not in self.birth_dates:
            return False
        if name := fold(_value(header, "PatientName")):
            return name in map(fold, self.names)
        spelt = (name.encode(code, "replace") for name in self.names for code in ("utf-8", "latin-1"))
        return _value(header, "StudyInstanceUID") in self.uids or (is_broken and any(each in data for each in spelt))


def unfiled(session: Session, store: Store, marks: Marks) -> list[int]:
    """The ids of images that nobody has filed, and that have no patient ID or a header that breaks off."""
    nobody = Image.patient_id.is_(None) & Image.claimed_patient_id.is_(None)
    broken = (Image.series_uid == "") & Image.study_id.is_(None) & (Image.patient_id == Image.claimed_patient_id)
    rows = session.execute(select(Image.id, Image.sha256).where(nobody | broken, Image.replaced_by_id.is_(None)))
    return [image_id for image_id, sha256 in rows.all() if marks.are_in(store.image_path(sha256))]


def without_rows(session: Session, store: Store, marks: Marks) -> Iterator[Path]:
    """Left by a crash, or by a database that failed between the file and its row."""
    columns = Image.sha256, Output.file_name
    known = {name for column in columns for name in session.scalars(select(column), execution_options=_STREAM)}
    return (path for path in store.files() if path.stem not in known and marks.are_in(path))


def _value(header: Dataset, keyword: str) -> str:
    with suppress(BadFile), readable():
        return text(header, keyword)
    return ""


def _salvage(data: bytes) -> Dataset:
    """The header, or what can be read of it before it breaks."""
    with suppress(BadFile):
        if "PatientID" in (whole := parse_front(data).header) or "Rows" in whole:
            return whole
    header, file = Dataset(), BytesIO(data)
    with suppress(BadFile), readable():
        is_implicit = not data[len(read_meta(file)) + 4 :][:2].isupper()
        with bounded(file, in_values=True) as counted:
            for element in data_element_generator(counted, is_implicit, True, lambda tag, *_: tag >= _PAST_SERIES):
                header[element.tag] = element
    return header
