"""Sending objects by C-STORE."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from pydicom.dataset import Dataset
from pydicom.uid import ExplicitVRLittleEndian, ImplicitVRLittleEndian
from pynetdicom import build_context
from pynetdicom.association import Association
from pynetdicom.status import STORAGE_SERVICE_CLASS_STATUS, code_to_category

from daemon.dicom.sending import Channel, ClassRefused, Encodings, ObjectRefused
from daemon.dimse.association import NothingAccepted, associate
from daemon.reports.compression import decompressed
from daemon.settings import Settings
from daemon.settings.peers import Peer

DUPLICATE = 0x0111
"""The destination has it already: an earlier attempt arrived, though its answer did not."""


@contextmanager
def open_channel(settings: Settings, peer: Peer, wanted: Encodings) -> Iterator[Channel]:
    # A context for each syntax: given the choice, many peers pick implicit VR, and converting an SR is slow.
    offers = ((kind, each) for kind, own in wanted for each in (own, ExplicitVRLittleEndian, ImplicitVRLittleEndian))
    contexts = [build_context(*offer) for offer in dict.fromkeys(offers)]
    with ExitStack() as stack:
        try:
            association = stack.enter_context(associate(settings, peer, contexts))
        except NothingAccepted:
            association = None
        yield StoreChannel(association)


class StoreChannel:
    """Without an association, it stands for a peer that accepted none of the classes."""

    def __init__(self, association: Association | None) -> None:
        self._association = association

    @property
    def is_open(self) -> bool:
        return self._association is None or self._association.is_established

    def send(self, dataset: Dataset) -> None:
        association, sop_class = self._association, dataset.SOPClassUID
        contexts = association.accepted_contexts if association else []
        syntaxes = [each.transfer_syntax[0] for each in contexts if each.abstract_syntax == sop_class]
        if association is None or not syntaxes:
            raise ClassRefused(f"It does not accept {sop_class.name}")
        if dataset.file_meta.TransferSyntaxUID not in syntaxes:
            dataset = decompressed(dataset)
        answer = association.send_c_store(dataset)
        if "Status" not in answer:
            association.abort()
            raise ObjectRefused("It gave no answer, or broke the connection")
        if answer.Status != DUPLICATE and code_to_category(answer.Status) not in ("Success", "Warning"):
            meaning = STORAGE_SERVICE_CLASS_STATUS.get(answer.Status, ("", "unknown status"))[1]
            raise ObjectRefused(f"It answered 0x{answer.Status:04X} ({meaning})")
