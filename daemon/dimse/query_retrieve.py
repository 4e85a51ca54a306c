"""C-FIND, C-MOVE and C-GET, by the Study Root model and with hierarchical queries only, which every PACS takes."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

from pydicom.dataset import Dataset
from pydicom.uid import UID
from pynetdicom import build_context, build_role, evt
from pynetdicom.association import Association
from pynetdicom.presentation import PresentationContext
from pynetdicom.status import QR_MOVE_SERVICE_CLASS_STATUS, code_to_category

from daemon.dicom.parsing import dataset_of
from daemon.dicom.syntaxes import DECODABLE
from daemon.dimse.association import CallFailed, NothingAccepted, associate
from daemon.dimse.storage_scp import SUCCESS
from daemon.exceptions import BadFile
from daemon.ingest.arrival import Arrival
from daemon.ingest.incoming import CANNOT_UNDERSTAND
from daemon.ingest.intake import Intake
from daemon.ingest.source import MOST_ANSWERS, FellSilent, Find, Instances, Refused, TooManyAnswers
from daemon.settings import Settings
from daemon.settings.peers import Peer

FIND, MOVE, GET = (UID(f"1.2.840.10008.5.1.4.1.2.2.{number}") for number in (1, 2, 3))
MOST_CONTEXTS = 128
UNKNOWN_DESTINATION = 0xA801
MOVE_ADVICE = "check that it has our address and port, and is among the allowed_senders"


class DimseSource:
    def __init__(self, settings: Settings, peer: Peer, intake: Intake) -> None:
        self.sends_to_listener = settings.query_method == "move"
        self._settings = settings
        self.peer = peer
        self._intake = intake

    @contextmanager
    def searching(self) -> Iterator[Find]:
        with self._call(FIND, "It does not offer C-FIND by the Study Root model") as association:
            yield partial(_find, association)

    def retrieve(self, instances: Instances, arrival: Arrival) -> None:
        if self.sends_to_listener:
            self._move(instances)
        else:
            self._get(instances, arrival)

    def _move(self, instances: Instances) -> None:
        with self._call(MOVE, 'It does not offer C-MOVE: set query_method to "get"') as association:
            _follow("C-MOVE", association.send_c_move(_identifier(instances), self._settings.ae_title, MOVE))

    def _get(self, instances: Instances, arrival: Arrival) -> None:
        """Each class has a context for each syntax, so that the PACS can send what it holds without converting it.

        Where it has not said the class, those are too many for one association, and the rest get a second.
        """
        left = list(instances.uids)

        def store(event: evt.Event) -> int:
            request: Any = event.request
            left[:] = [uid for uid in left if uid != request.AffectedSOPInstanceUID]
            try:
                self._intake.take_bytes(event.encoded_dataset(), arrival)
            except BadFile:
                return CANNOT_UNDERSTAND
            return SUCCESS

        at_once = (MOST_CONTEXTS - 1) // len(DECODABLE)
        refusal = None
        for start in range(0, len(instances.classes), at_once):
            classes = instances.classes[start : start + at_once]
            storage = [build_context(kind, syntax) for syntax, kind in product(DECODABLE, classes)]
            roles = [build_role(kind, scp_role=True) for kind in classes]
            options = {"ext_neg": roles, "evt_handlers": [(evt.EVT_C_STORE, store)]}
            with self._call(GET, 'It does not offer C-GET: set query_method to "move"', storage, **options) as call:
                try:
                    _follow("C-GET", call.send_c_get(_identifier(replace(instances, uids=left)), GET))
                except Refused as error:
                    refusal = refusal or error
            if not left:
                return
        if refusal:
            raise refusal

    @contextmanager
    def _call(
        self, service: UID, not_offered: str, storage: Sequence[PresentationContext] = (), **options: Any
    ) -> Iterator[Association]:
        try:
            with associate(self._settings, self.peer, [build_context(service), *storage], **options) as association:
                if not any(context.abstract_syntax == service for context in association.accepted_contexts):
                    raise Refused(not_offered)
                if service != FIND:  # pending responses are optional, and old studies come from slow storage
                    association.dimse_timeout = association.network_timeout = self._settings.retrieve_timeout_seconds
                yield association
        except NothingAccepted:
            raise Refused(not_offered) from None


def _find(association: Association, level: str, **keys: Any) -> list[Dataset]:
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
            raise TooManyAnswers
    return answers


def _identifier(instances: Instances) -> Dataset:
    keys = {"StudyInstanceUID": instances.study_uid, "SeriesInstanceUID": instances.series_uid}
    return dataset_of(QueryRetrieveLevel="IMAGE", SOPInstanceUID=list(instances.uids), **keys)


def _follow(service: str, responses: Iterable[tuple[Dataset, Dataset | None]]) -> None:
    for status, _ in responses:
        _check(service, status)


def _check(service: str, status: Dataset) -> None:
    """The status's own comment is left out: it may quote the patient."""
    if "Status" not in status:
        raise FellSilent(f"It stopped answering during a {service}")
    if status.Status == UNKNOWN_DESTINATION:
        raise Refused("It does not know our AE title as a C-MOVE destination: register our address and port there")
    if code_to_category(status.Status) not in ("Success", "Pending", "Warning"):
        _, meaning = QR_MOVE_SERVICE_CLASS_STATUS.get(status.Status, ("", ""))
        answer = f"It answered a {service} with status {status.Status:#06x} {meaning}".rstrip()
        raise Refused(f"{answer}: {MOVE_ADVICE}" if service == "C-MOVE" else answer)
