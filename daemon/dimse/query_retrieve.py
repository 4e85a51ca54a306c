"""C-FIND, C-MOVE and C-GET, by the Study Root model and with hierarchical queries only, which every PACS takes."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

from pydicom.dataset import Dataset
from pydicom.uid import UID
from pynetdicom import build_context, build_role, evt
from pynetdicom.association import Association
from pynetdicom.status import QR_MOVE_SERVICE_CLASS_STATUS, code_to_category

from daemon.dicom.parsing import dataset_of
from daemon.dicom.syntaxes import DECODABLE
from daemon.dimse.association import CallFailed, associate
from daemon.exceptions import Problem
from daemon.settings import Settings
from daemon.settings.peers import Peer

FIND, MOVE, GET = (UID(f"1.2.840.10008.5.1.4.1.2.2.{number}") for number in (1, 2, 3))
MOST_ANSWERS = 5000
MOST_CONTEXTS = 128
UNKNOWN_DESTINATION = 0xA801
MOVE_ADVICE = "check that it has our address and port, and is among the allowed_senders"


class Refused(Problem):
    """The PACS answered, but not with what was asked for."""


@dataclass(frozen=True)
class Instances:
    """Some images of one series."""

    study_uid: str
    series_uid: str
    uids: Sequence[str]
    classes: Sequence[UID]

    def identifier(self) -> Dataset:
        keys = {"StudyInstanceUID": self.study_uid, "SeriesInstanceUID": self.series_uid}
        return dataset_of(QueryRetrieveLevel="IMAGE", SOPInstanceUID=list(self.uids), **keys)


def find(association: Association, level: str, **keys: Any) -> list[Dataset]:
    query = dataset_of(QueryRetrieveLevel=level, **keys)
    if not all(str(value).isascii() for value in keys.values()):
        query.SpecificCharacterSet = "ISO_IR 192"
    if not association.is_established:
        raise CallFailed("It closed the connection")
    answers = []
    for status, answer in association.send_c_find(query, FIND):
        _check("C-FIND", status)
        if answer is not None:
            answers.append(answer)
        if len(answers) > MOST_ANSWERS:
            association.abort()
            raise Refused(f"It gave more than {MOST_ANSWERS} answers to one C-FIND")
    return answers


def move(settings: Settings, source: Peer, instances: Instances) -> None:
    """The images arrive at our listener."""
    with associate(settings, source, [build_context(MOVE)]) as association:
        _follow("C-MOVE", association.send_c_move(instances.identifier(), settings.ae_title, MOVE))


def get(settings: Settings, source: Peer, instances: Instances, store: Callable[[bytes], int]) -> None:
    """`store` takes each file, and returns the status to answer with."""
    # A context for each syntax, so that the PACS can send what it holds without converting it.
    storage = [build_context(kind, syntax) for syntax, kind in product(DECODABLE, instances.classes)]
    options = {
        "ext_neg": [build_role(kind, scp_role=True) for kind in instances.classes],
        "evt_handlers": [(evt.EVT_C_STORE, lambda event: store(event.encoded_dataset()))],
    }
    with associate(settings, source, [build_context(GET), *storage][:MOST_CONTEXTS], **options) as association:
        if not any(context.abstract_syntax == GET for context in association.accepted_contexts):
            raise Refused('It does not offer C-GET: set query_method to "move"')
        _follow("C-GET", association.send_c_get(instances.identifier(), GET))


def _follow(service: str, responses: Iterable[tuple[Dataset, Dataset | None]]) -> None:
    for status, _ in responses:
        _check(service, status)


def _check(service: str, status: Dataset) -> None:
    """The status's own comment is left out: it may quote the patient."""
    if "Status" not in status:
        raise Refused(f"It stopped answering during a {service}")
    if status.Status == UNKNOWN_DESTINATION:
        raise Refused("It does not know our AE title as a C-MOVE destination: register our address and port there")
    if code_to_category(status.Status) not in ("Success", "Pending", "Warning"):
        _, meaning = QR_MOVE_SERVICE_CLASS_STATUS.get(status.Status, ("", ""))
        answer = f"It answered a {service} with status {status.Status:#06x} {meaning}".rstrip()
        raise Refused(f"{answer}: {MOVE_ADVICE}" if service == "C-MOVE" else answer)
