"""Under whose name a report goes out."""

from datetime import date
from pathlib import Path

from pydicom.dataset import Dataset
from sqlalchemy.orm import Session

from daemon.dicom.parsing import parse_front, readable
from daemon.exceptions import BadFile
from daemon.reports.objects import Addressee
from daemon.runtime.store import DamagedFile, read_checked
from db.models import Image, Output, Patient


def named_patient(image: Image) -> Patient | None:
    """Whose ID its report bears. After a merge that is still the file's, which keeps the report with its photos."""
    return image.claimed_patient if _header_holds(image) else image.patient


def addressee_of(image: Image) -> tuple[Addressee, bool]:
    """And whether the image's header names that person."""
    patient = named_patient(image)
    if not _header_holds(image):
        return _of_patient(patient), False
    known = _of_patient(patient)
    name = image.claimed_name or (known.name if image.patient else "")
    birth_date, sex = _date(image.claimed_birth_date), image.claimed_sex or ""
    return Addressee(known.identifier, known.issuer, name, birth_date, sex, unfiled=image.patient is None), True


def former_addressee(session: Session, output: Output) -> Addressee:
    """Of a report whose photos have all left it."""
    if stated := output.statement.get("addressee"):
        return Addressee(**stated)
    return _of_patient(session.get(Patient, output.patient_id) if output.patient_id else None)


def load_header(file: Path | None) -> Dataset:
    """Empty where the file is lost or damaged: the result stands, and the database knows whose it is."""
    if file is None:
        return Dataset()
    try:
        return sound_header(read_checked(file))
    except BadFile, DamagedFile:
        return Dataset()


def sound_header(data: bytes) -> Dataset:
    """Without the elements that cannot be read, so that one of them holds up no report. Raises BadFile."""
    header = parse_front(data).header
    for tag in list(header.keys()):
        try:
            with readable():
                list(Dataset({tag: header[tag]}).iterall())
        except BadFile:
            del header[tag]
    return header


def _header_holds(image: Image) -> bool:
    patient, claimed = image.patient, image.claimed_patient
    if patient is None:
        return True
    if claimed is None or patient.id not in (claimed.id, claimed.merged_into_id):
        return False
    return image.claimed_birth_date in (None, claimed.birth_date, patient.birth_date)


def _of_patient(patient: Patient | None) -> Addressee:
    if patient is None:
        return Addressee()
    return Addressee(
        patient.identifier, patient.issuer, patient.name or "", _date(patient.birth_date), patient.sex or ""
    )


def _date(day: date | None) -> str:
    return day.isoformat().replace("-", "") if day else ""
