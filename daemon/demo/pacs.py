"""A stand-in PACS on loopback: it pushes photos, and takes the reports."""

from typing import Self

from pydicom import uid
from pydicom.dataset import Dataset
from pynetdicom import AE, build_context, evt
from pynetdicom.events import Event

from daemon.problem import Problem

HOST = "127.0.0.1"
AE_TITLE = "DEMOPACS"
_SUCCESS = 0


class Pacs:
    def __init__(self) -> None:
        self.stored: list[Dataset] = []
        self._entity = AE(AE_TITLE)
        self._entity.maximum_pdu_size = 0  # no limit
        for sop_class in (uid.ComprehensiveSRStorage, uid.SecondaryCaptureImageStorage, uid.SegmentationStorage):
            self._entity.add_supported_context(sop_class, uid.ExplicitVRLittleEndian)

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
        association.release()
        if status != _SUCCESS:
            raise Problem("The daemon did not take the demo's photo.")
        self.stored.append(photo)

    def find(self, study_uid: str, sop_class: str) -> Dataset | None:
        return next(
            (each for each in self.stored if (each.StudyInstanceUID, each.SOPClassUID) == (study_uid, sop_class)), None
        )

    def _store(self, event: Event) -> int:
        report = event.dataset
        report.file_meta = event.file_meta
        self.stored.append(report)
        return _SUCCESS
