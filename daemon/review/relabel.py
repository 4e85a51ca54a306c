"""A file that bears an erased patient's name, but is someone else's image, is written anew without it."""

from io import BytesIO

from pydicom import dcmread
from pydicom.dataelem import DataElement
from pydicom.dataset import Dataset

from daemon.dicom.parsing import encode, parse, readable
from daemon.review.strays import Marks
from db.models import Patient
from db.names import fold

_PATIENT_GROUP = 0x0010
_TEXTS = ("LO", "LT", "PN", "SH", "ST", "UC", "UT")
_OF_THE_ORDER = ("AccessionNumber", "StudyID", "RequestAttributesSequence", "ReferencedPatientSequence", "AdmissionID")


def mentions(data: bytes, marks: Marks) -> bool:
    """A PACS that corrects a header may keep the former values in it."""
    with readable():
        former = parse(data).header.get("OriginalAttributesSequence") or ()
        return any(_is_mention(element, marks) for item in former for element in item.iterall())


def without(data: bytes, marks: Marks, patient: Patient | None) -> bytes:
    """With `patient`, the file becomes theirs; without, its patient is right already. The pixels stay as they are."""

    def clear(parent: Dataset, element: DataElement) -> None:
        is_own = parent is dataset and element.tag.group == _PATIENT_GROUP
        if (patient or not is_own) and (is_own or _is_mention(element, marks)):
            del parent[element.tag]

    with readable():
        dataset = dcmread(BytesIO(data), force=True)
        dataset.remove_private_tags()
        dataset.decode()
        dataset.SpecificCharacterSet = "ISO_IR 192"
        for keyword in ("OriginalAttributesSequence", *(_OF_THE_ORDER if patient else ())):
            dataset.pop(keyword, None)
        dataset.walk(clear)
        if patient:
            dataset.PatientID, dataset.IssuerOfPatientID = patient.identifier, patient.issuer
            dataset.PatientName, dataset.PatientSex = patient.name or "", patient.sex or ""
            dataset.PatientBirthDate = patient.birth_date.isoformat().replace("-", "") if patient.birth_date else ""
        dataset.file_meta.setdefault("TransferSyntaxUID", parse(data).syntax)
        return encode(dataset)


def _is_mention(element: DataElement, marks: Marks) -> bool:
    if element.VR not in _TEXTS:
        return False
    telling = [*(identifier for identifier, _ in marks.ids), *(name.partition("^")[0] for name in marks.names)]
    value = f" {fold(str(element.value))} "
    return any(f" {words} " in value for each in telling if (words := fold(each)))
