"""A stand-in PACS on loopback: it pushes photos, and takes the reports."""

from time import perf_counter
from typing import Self

from pydicom import uid
from pydicom.dataset import Dataset
from pynetdicom import AE, build_context, evt
from pynetdicom.events import Event

from daemon.exceptions import Problem

HOST = "127.0.0.1"
AE_TITLE = "DEMOPACS"
_SUCCESS = 0


class Pacs:
    def __init__(self) -> None:
        self.stored: list[Dataset] = []
        self.stored_at: dict[str, float] = {}  # by SOP Instance UID: when its C-STORE ended
        self._entity = AE(AE_TITLE)
        self._entity.maximum_pdu_size = 0  # no limit
        for sop_class in (uid.ComprehensiveSRStorage, uid.EncapsulatedPDFStorage, uid.SegmentationStorage):
            self._entity.add_supported_context(sop_class, uid.ExplicitVRLittleEndian)
        self._entity.add_supported_context(uid.SecondaryCaptureImageStorage, uid.JPEGBaseline8Bit)

    def __enter__(self) -> Self:
        server = self._entity.start_server((HOST, 0), block=False, evt_handlers=[(evt.EVT_C_STORE, self._store)])
        assert server
        self.address = f"{AE_TITLE}@{HOST}:{server.server_address[1]}"
        return self

    def __exit__(self, *_: object) -> None:
        self._entity.shutdown()

    def push(self, photo: Dataset, port: int) -> None:
        context = build_context(photo.SOPClassUID, photo.file_meta.TransferSyntaxUID)
        association = self._entity.associate(HOST, port, [context], "FUNDUSD")
        status = association.send_c_store(photo).get("Status") if association.is_established else None
        self._keep(photo)
        association.release()
        if status != _SUCCESS:
            raise Problem("The daemon did not take the demo's photo.")

    def find(self, photo: Dataset, sop_class: str = uid.ComprehensiveSRStorage) -> Dataset | None:
        """The first object of this class in the photo's study."""
        wanted = photo.StudyInstanceUID, sop_class
        return next((each for each in self.stored if (each.StudyInstanceUID, each.SOPClassUID) == wanted), None)

    def _keep(self, stored: Dataset) -> None:
        self.stored_at[stored.SOPInstanceUID] = perf_counter()
        self.stored.append(stored)

    def _store(self, event: Event) -> int:
        report = event.dataset
        report.file_meta = event.file_meta
        self._keep(report)
        return _SUCCESS
