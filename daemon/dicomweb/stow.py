"""STOW-RS as a service: takes in one request's files, and says what became of each."""

from dataclasses import replace
from http import HTTPStatus
from xml.etree.ElementTree import Element, SubElement, tostring

from pydicom.dataset import Dataset

from daemon.dicom.header import Header
from daemon.dicom.parsing import dataset_of
from daemon.dicomweb.multipart import BodyPart, BodyReader, BrokenBody
from daemon.exceptions import BadFile
from daemon.ingest.arrival import Arrival
from daemon.ingest.incoming import OUT_OF_RESOURCES, Reception

MOST_PARTS = 10_000


class Upload:
    """Each file is stored as soon as it has arrived, so a request that breaks off keeps those before the break."""

    def __init__(self, reception: Reception, arrival: Arrival, content_type: str, study_uid: str | None) -> None:
        """Raises WrongMediaType and BrokenBody."""
        self._reception = reception
        self._arrival = arrival
        self._study_uid = study_uid
        self._stored: list[Dataset] = []
        self._failed: list[Dataset] = []
        self.body = BodyReader(content_type, reception.intake.store, self._take)

    def outcome(self) -> tuple[HTTPStatus, Dataset]:
        """A lack of room is 503 even where some were stored, because many senders take any 2xx for success."""
        if not self._stored and not self._failed:
            raise BrokenBody("The body holds no file")
        sequences = {"ReferencedSOPSequence": self._stored, "FailedSOPSequence": self._failed}
        answer = dataset_of(RetrieveURL="", **{keyword: items for keyword, items in sequences.items() if items})
        if any(each.FailureReason == OUT_OF_RESOURCES for each in self._failed):
            return HTTPStatus.SERVICE_UNAVAILABLE, answer
        if self._failed:
            return HTTPStatus.ACCEPTED if self._stored else HTTPStatus.CONFLICT, answer
        return HTTPStatus.OK, answer

    def _take(self, part: BodyPart) -> None:
        if len(self._stored) + len(self._failed) >= MOST_PARTS:
            raise BrokenBody(f"The body holds more than the limit of {MOST_PARTS:,} files")
        item = Dataset()

        def check(header: Header | None) -> None:
            if header:
                part.sop_class_uid = header.sop_class_uid[:64] or part.sop_class_uid
                part.sop_instance_uid = header.sop_instance_uid[:64] or part.sop_instance_uid
            if self._study_uid and (header is None or header.study_uid != self._study_uid):
                raise BadFile("It is not of the study that the address names.")

        arrival = replace(self._arrival, sop_class_uid=part.sop_class_uid, sop_instance_uid=part.sop_instance_uid)
        if failure := self._reception.take(part.file, replace(arrival, check=check)):
            item.FailureReason = failure.status
            self._failed.append(item)
        else:
            item.RetrieveURL = ""
            self._stored.append(item)
        item.ReferencedSOPClassUID, item.ReferencedSOPInstanceUID = part.sop_class_uid, part.sop_instance_uid


def to_xml(answer: Dataset) -> bytes:
    """In the Native DICOM Model, for senders that accept nothing else."""
    root = Element("NativeDicomModel")
    _add_attributes(root, answer)
    document: bytes = tostring(root, "utf-8", xml_declaration=True)
    return document


def _add_attributes(parent: Element, dataset: Dataset) -> None:
    for each in dataset:
        attribute = SubElement(parent, "DicomAttribute", {"tag": f"{each.tag:08X}"}, vr=each.VR, keyword=each.keyword)
        if each.VR == "SQ":
            for number, item in enumerate(each.value, 1):
                _add_attributes(SubElement(attribute, "Item", number=str(number)), item)
        elif not each.is_empty:
            SubElement(attribute, "Value", number="1").text = str(each.value)
