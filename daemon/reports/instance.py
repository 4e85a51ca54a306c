"""What every object that we write has: its series, its patient and study, and its time."""

from collections.abc import Iterable
from datetime import UTC, datetime, tzinfo
from importlib.metadata import version
from typing import Any

from pydicom import charset, uid
from pydicom.datadict import dictionary_VR
from pydicom.dataset import Dataset, FileMetaDataset

from daemon.dicom.header import EQUIPMENT
from daemon.dicom.nested import Item
from daemon.dicom.parsing import dataset_of, text, texts
from daemon.dicom.times import parse_date, parse_time, stated_offset
from daemon.reports.objects import Reference, ReportedPhoto, ReportKind, StudyReport, Version, derived_uid

RELEASE = version("fundusd")
_SERIES_NUMBERS = {ReportKind.SR: 9001, ReportKind.OVERLAY: 9002, ReportKind.PDF: 9003}
_PATIENT = ("PatientName", "PatientID", "IssuerOfPatientID", "IssuerOfPatientIDQualifiersSequence")
_STUDY = ("StudyID", "AccessionNumber", "IssuerOfAccessionNumberSequence", "ReferringPhysicianName", "StudyDescription")
_TEXT_VRS = ("LO", "LT", "PN", "SH", "ST", "UC", "UT")
_UTF_8 = "ISO_IR 192"


def new_instance(kind: ReportKind, version: Version, **attributes: Any) -> Dataset:
    """In the one series that this kind has in the report, unless the attributes name another."""
    series = {"SeriesInstanceUID": derived_uid(version.series_key, kind), "SeriesNumber": _SERIES_NUMBERS.get(kind)}
    instance = dataset_of(
        SOPInstanceUID=uid.generate_uid(None),
        Manufacturer=EQUIPMENT,
        ManufacturerModelName=EQUIPMENT,
        SoftwareVersions=RELEASE,
        **series | attributes,
    )
    instance.file_meta = FileMetaDataset()
    instance.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    return instance


def algorithm_version(photos: Iterable[ReportedPhoto]) -> str:
    return ", ".join(sorted({f"{RELEASE}+{photo.fingerprint}" for photo in photos}))


def pointer(reference: Reference, frame: int | None = None) -> Item:
    item = {"ReferencedSOPClassUID": reference.sop_class_uid, "ReferencedSOPInstanceUID": reference.sop_instance_uid}
    return item | ({"ReferencedFrameNumber": frame} if frame else {})


def address(instance: Dataset, report: StudyReport, header: Dataset, needs_unicode: bool = False) -> None:
    """Puts it into its patient and study. `header` is that of the report's `header_file`, or empty."""
    needs_unicode |= not _is_ascii(instance)
    person = report.addressee
    instance.StudyInstanceUID, instance.AccessionNumber = report.study_uid, report.accession_number
    instance.PatientName = instance.PatientID = instance.StudyID = instance.ReferringPhysicianName = ""
    instance.PatientBirthDate, instance.PatientSex = person.birth_date, person.sex
    if report.header_names_addressee and header:
        _copy(header, instance, _PATIENT)
        sex = text(header, "PatientSex").upper()
        instance.PatientSex = sex if sex in ("M", "F", "O") else ""
        instance.PatientBirthDate = _date(header, "PatientBirthDate")
    else:
        instance.PatientName, instance.PatientID = person.name, person.identifier
        if person.issuer:
            instance.IssuerOfPatientID = person.issuer
        needs_unicode |= not _is_ascii(instance)
    _copy(header, instance, _STUDY)
    instance.StudyDate = _date(header, "StudyDate")
    time = text(header, "StudyTime").replace(":", "")
    instance.StudyTime = time if parse_time(time) and time.replace(".", "", 1).isdecimal() else ""
    if needs_unicode:
        instance.SpecificCharacterSet = _UTF_8
    elif not _is_ascii(instance):
        instance.SpecificCharacterSet = _character_set(header)


def stamp(instance: Dataset, series_began_at: datetime | None, header: Dataset, zone: tzinfo) -> None:
    """One offset covers every time in an object. So a photo's own, which its study's time is in, comes first."""
    now = datetime.now(UTC).astimezone(stated_offset(header) or zone)
    instance.TimezoneOffsetFromUTC = f"{now:%z}"
    began = (series_began_at or now).astimezone(now.tzinfo)
    for event, moment in (("InstanceCreation", now), ("Content", now), ("Series", began)):
        instance.update(dataset_of(**{f"{event}Date": f"{moment:%Y%m%d}", f"{event}Time": f"{moment:%H%M%S}"}))


def _copy(header: Dataset, instance: Dataset, keywords: Iterable[str]) -> None:
    for keyword in keywords:
        if header.get(keyword) and dictionary_VR(keyword) == header[keyword].VR:
            instance.add(header[keyword])


def _date(header: Dataset, keyword: str) -> str:
    day = parse_date(text(header, keyword))
    return day.isoformat().replace("-", "") if day else ""


def _is_ascii(dataset: Dataset) -> bool:
    return all(str(element.value).isascii() for element in dataset.iterall() if element.VR in _TEXT_VRS)


def _character_set(header: Dataset) -> list[str]:
    """The source's own, so that a PACS which compares bytes finds the names equal."""
    declared = texts(header, "SpecificCharacterSet")
    if header and declared in ([], [""], ["ISO_IR 6"]):
        return ["ISO_IR 100"]  # as undeclared text was read
    return declared if declared and all(name in charset.python_encoding for name in declared) else [_UTF_8]
