"""The facts that filing an object needs, read without touching its pixels."""

from dataclasses import dataclass
from datetime import date, datetime, tzinfo
from pathlib import Path

from pydicom import uid
from pydicom.dataset import Dataset

from daemon.dicom.parsing import DicomFile, code_values, items, parse_front, readable, text
from daemon.dicom.times import acquisition_time, parse_date
from pipeline.terms import Eye

EQUIPMENT = "fundusd"
"""Manufacturer and model of everything that we write."""

WIDE_FIELD_CLASSES = (
    uid.WideFieldOphthalmicPhotographyStereographicProjectionImageStorage,
    uid.WideFieldOphthalmicPhotography3DCoordinatesImageStorage,
)
EN_FACE_CLASS = uid.OphthalmicOpticalCoherenceTomographyEnFaceImageStorage
OPHTHALMIC_CLASSES = (
    uid.OphthalmicPhotography8BitImageStorage,
    uid.OphthalmicPhotography16BitImageStorage,
    *WIDE_FIELD_CLASSES,
    EN_FACE_CLASS,
)
IMAGE_CLASSES = (
    *OPHTHALMIC_CLASSES,
    uid.VLPhotographicImageStorage,
    uid.SecondaryCaptureImageStorage,
    uid.MultiFrameGrayscaleByteSecondaryCaptureImageStorage,
    uid.MultiFrameGrayscaleWordSecondaryCaptureImageStorage,
    uid.MultiFrameTrueColorSecondaryCaptureImageStorage,
)

# Screen captures of these share an SOP class with photos, and a grey one could pass for an angiogram.
_OTHER_MODALITIES = frozenset(
    {"CR", "CT", "DOC", "DX", "ECG", "ES", "MG", "MR", "NM", "OAM", "OPM", "OPV", "PT", "RF", "SM", "US", "XA"}
)
_SIDES = {
    **dict.fromkeys(("R", "OD", "RIGHT", "24028007", "G-A100"), "R"),
    **dict.fromkeys(("L", "OS", "LEFT", "7771000", "G-A101"), "L"),
    **dict.fromkeys(("B", "OU", "51440002", "G-A102"), "B"),
}


@dataclass(frozen=True)
class Header:
    sop_class_uid: str  # the four UIDs are empty where absent
    sop_instance_uid: str
    study_uid: str
    series_uid: str
    patient_id: str | None
    issuer: str | None
    patient_name: str | None
    birth_date: date | None
    sex: str | None  # M, F or O
    accession_number: str | None
    device: str | None
    acquired_at: datetime | None  # aware, in the offset where it was taken
    eye: Eye | None
    own_output: bool
    skip_reason: str | None  # why this is no picture to analyse


def read_header(source: bytes | Path, zone: tzinfo) -> Header:
    """`zone` is the site's, for files that name none. Raises BadFile."""
    file = parse_front(source)
    header = file.header
    with readable():
        return Header(
            sop_class_uid=sop_class(file),
            sop_instance_uid=text(header, "SOPInstanceUID"),
            study_uid=text(header, "StudyInstanceUID"),
            series_uid=text(header, "SeriesInstanceUID"),
            patient_id=text(header, "PatientID") or None,
            issuer=stated_issuer(header),
            patient_name=text(header, "PatientName") or None,
            birth_date=parse_date(text(header, "PatientBirthDate")),
            sex=stated_sex(header),
            accession_number=text(header, "AccessionNumber") or None,
            device=f"{text(header, 'Manufacturer')} {text(header, 'ManufacturerModelName')}".strip() or None,
            acquired_at=acquisition_time(header, zone),
            eye=stated_eye(header),
            own_output=_is_ours(header),
            skip_reason=skip_reason(file),
        )


def sop_class(file: DicomFile) -> uid.UID:
    return uid.UID(text(file.header, "SOPClassUID") or text(file.meta, "MediaStorageSOPClassUID"))


def skip_reason(file: DicomFile) -> str | None:
    if _is_ours(file.header):
        return "This is a report that fundusd wrote."
    kind = sop_class(file)
    if kind not in IMAGE_CLASSES:
        name = kind.name.removesuffix(" Storage") if kind.keyword else "an unknown kind of object"
        return f"Not a retinal picture: {name}."
    if (modality := text(file.header, "Modality").upper()) in _OTHER_MODALITIES:
        return f"Not a retinal picture: its modality is {modality}."
    return None


def stated_eye(header: Dataset) -> Eye | None:
    """The side on which the tags agree. There is no default."""
    stated = {text(header, "ImageLaterality").upper(), text(header, "Laterality").upper()}
    for part in ("AnatomicRegion", "PrimaryAnatomicStructure"):
        for item in items(header, f"{part}Sequence"):
            stated |= code_values(item, f"{part}ModifierSequence")
    sides = {_SIDES[each] for each in stated if each in _SIDES}
    return Eye(sides.pop()) if sides in ({"L"}, {"R"}) else None


def stated_sex(header: Dataset) -> str | None:
    sex = text(header, "PatientSex").upper()
    return sex if sex in ("M", "F", "O") else None


def stated_issuer(header: Dataset) -> str | None:
    universal = (text(item, "UniversalEntityID") for item in items(header, "IssuerOfPatientIDQualifiersSequence"))
    return text(header, "IssuerOfPatientID") or next(universal, "") or None


def _is_ours(header: Dataset) -> bool:
    return EQUIPMENT in (text(header, "Manufacturer"), text(header, "ManufacturerModelName"))
