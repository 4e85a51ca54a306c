"""The image that a report is about, and how its patient and study pass into our objects."""

from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any
from uuid import NAMESPACE_OID, uuid5

from pydicom import charset, uid
from pydicom.dataset import Dataset

from daemon.dicom import picture
from daemon.dicom.header import EQUIPMENT, OPHTHALMIC_CLASSES, sop_class
from daemon.dicom.parsing import DicomFile, dataset_of, numbers, text, texts
from daemon.dicom.times import parse_date, parse_time, stated_offset
from daemon.reports.objects import Reference

VERSION = version("fundusd")

_REQUIRED = ("PatientName", "PatientID", "StudyID", "AccessionNumber", "ReferringPhysicianName")
_OPTIONAL = (
    "IssuerOfPatientID",
    "IssuerOfPatientIDQualifiersSequence",
    "IssuerOfAccessionNumberSequence",
    "StudyDescription",
)
_CLEANED = ("PatientBirthDate", "PatientSex", "StudyDate", "StudyTime")


def derived_uid(*names: str) -> str:
    """The same UID wherever the same names are given."""
    return f"2.25.{uuid5(NAMESPACE_OID, '/'.join((EQUIPMENT, *names))).int}"


@dataclass(frozen=True)
class Source:
    header: Dataset
    reference: Reference
    frame: int | None  # from 1, where there are several
    fingerprint: str

    @classmethod
    def of(cls, file: DicomFile, frame: int | None, fingerprint: str) -> "Source":
        instance = text(file.header, "SOPInstanceUID")
        series = text(file.header, "SeriesInstanceUID") or derived_uid(instance, "series")
        reference = Reference(text(file.header, "StudyInstanceUID"), series, sop_class(file), instance)
        return cls(file.header, reference, frame, fingerprint)

    @property
    def algorithm_version(self) -> str:
        return f"{VERSION}+{self.fingerprint}"

    @property
    def frames(self) -> int:
        return int(max(numbers(self.header, "NumberOfFrames"), default=1))

    @property
    def stated_mode(self) -> picture.Mode | None:
        return picture.stated_mode(self.header, coloured=False)

    @property
    def is_of_retina(self) -> bool:
        """By the header's own word."""
        ophthalmic = self.reference.sop_class_uid in OPHTHALMIC_CLASSES or text(self.header, "Modality") == "OP"
        return ophthalmic and self.stated_mode is not picture.OUTER_EYE

    def tracking_uid(self, finding: str) -> str:
        """Ties a finding's group in the SR to its segment."""
        return derived_uid(self.reference.sop_instance_uid, self.fingerprint, finding)

    def point_to(self, item: Dataset) -> Dataset:
        item.ReferencedSOPClassUID = self.reference.sop_class_uid
        item.ReferencedSOPInstanceUID = self.reference.sop_instance_uid
        if self.frame:
            item.ReferencedFrameNumber = self.frame
        return item

    def adopt(self, report: Dataset) -> None:
        """Puts a report into this patient and study."""
        header = self.header
        identity = Dataset({header[key].tag: header[key] for key in (*_REQUIRED, *_OPTIONAL) if header.get(key)})
        report.update(identity)
        if not all(str(element.value).isascii() for element in identity.iterall()):
            report.SpecificCharacterSet = _character_set(header)

        for keyword in ("PatientBirthDate", "StudyDate"):
            day = parse_date(text(header, keyword))
            setattr(report, keyword, day.isoformat().replace("-", "") if day else "")
        time = text(header, "StudyTime").replace(":", "")
        report.StudyTime = time if parse_time(time) and time.replace(".", "", 1).isdecimal() else ""
        sex = text(header, "PatientSex").upper()
        report.PatientSex = sex if sex in ("M", "F", "O") else ""

        offset = stated_offset(header)
        now = datetime.now(UTC).astimezone(offset)
        if offset:
            report.TimezoneOffsetFromUTC = f"{now:%z}"
        for event in ("InstanceCreation", "Series", "Content"):
            report.update(dataset_of(**{f"{event}Date": f"{now:%Y%m%d}", f"{event}Time": f"{now:%H%M%S}"}))


def _character_set(header: Dataset) -> list[str]:
    """The source's own, so that a PACS which compares bytes finds the names equal. Our own text is ASCII."""
    declared = texts(header, "SpecificCharacterSet")
    if declared in ([], [""], ["ISO_IR 6"]):
        return ["ISO_IR 100"]  # as undeclared text was read
    return declared if all(name in charset.python_encoding for name in declared) else ["ISO_IR 192"]


def stand_in(reference: Reference) -> Dataset:
    """A header for highdicom to build from. Real ones make it raise, or warn with the patient's name."""
    header = dataset_of(**dict.fromkeys((*_REQUIRED, *_CLEANED), ""))
    header.PatientName = header.ReferringPhysicianName = None
    header.StudyInstanceUID = reference.study_uid
    header.SeriesInstanceUID = reference.series_uid
    header.SOPClassUID = reference.sop_class_uid
    header.SOPInstanceUID = reference.sop_instance_uid
    return header


def new_series(number: int, description: str) -> dict[str, Any]:
    """The arguments that every highdicom object takes."""
    return {
        "series_instance_uid": uid.generate_uid(None),
        "series_number": number,
        "series_description": description,
        "sop_instance_uid": uid.generate_uid(None),
        "instance_number": 1,
        "manufacturer": EQUIPMENT,
        "manufacturer_model_name": EQUIPMENT,
        "software_versions": VERSION,
        "transfer_syntax_uid": uid.ExplicitVRLittleEndian,
    }
