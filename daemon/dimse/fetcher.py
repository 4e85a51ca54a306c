"""Fetches a patient's earlier eye images from the query source, when the patient is first seen."""

import logging
import socket
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from pynetdicom import build_context

from daemon.context import Context
from daemon.dicom.header import read_header
from daemon.dimse import query_retrieve
from daemon.dimse.association import CallFailed, NothingAccepted, associate
from daemon.dimse.eye_images import Identity, eye_images, has_wildcard
from daemon.dimse.query_retrieve import Instances, Refused
from daemon.dimse.storage_scp import CANNOT_UNDERSTAND, SUCCESS
from daemon.ingest.intake import Arrival, Intake
from daemon.runtime.logs import describe
from daemon.settings.peers import Peer
from db import audit
from db.models import Patient
from db.models.fetches import Fetch
from db.queues import priors
from db.terms import Action, Origin

log = logging.getLogger(__name__)

BATCH = 20
NO_SOURCE = "There is no query_source in the settings any more"
WILDCARD = "The patient ID holds *, ? or \\, which would match other patients"


class Fetcher:
    """Asks only for what is not stored, so a fetch that was cut short goes on where it stopped."""

    def __init__(self, context: Context, source: Peer, intake: Intake, on_progress: Callable[[], None]) -> None:
        self._context = context
        self._source = source
        self._intake = intake
        self._on_progress = on_progress
        self._failed_calls = 0

    def fetch_due(self) -> None:
        while not self._context.scheduler.stopping.is_set():
            with self._context.database.read() as session:
                fetch = priors.next_due(session)
                if fetch is None:
                    return
                patient = session.get_one(Patient, fetch.patient_id)
            self._try(fetch, patient)
            self._on_progress()

    def _try(self, fetch: Fetch, patient: Patient) -> None:
        database = self._context.database
        if has_wildcard(patient.identifier):
            with database.write() as session:
                priors.refused(session, fetch, WILDCARD, for_good=True)
            return
        try:
            self._fetch(patient)
        except Exception as error:  # whatever it is, it must not keep the next patient waiting
            self._record(fetch, error)
        else:
            self._failed_calls = 0
            with database.write() as session:
                priors.finish(session, fetch)

    def _record(self, fetch: Fetch, error: Exception) -> None:
        why = describe(error)
        self._context.monitor.failures.labels("priors").inc()
        if why != fetch.error:
            log.warning("Cannot fetch earlier images from %s: %s", self._source.ae_title, why)
        with self._context.database.write() as session:
            if isinstance(error, CallFailed | socket.gaierror) and not isinstance(error, NothingAccepted):
                self._failed_calls += 1
                priors.unreachable(session, why, self._failed_calls)
            else:
                priors.refused(session, fetch, why)

    def _fetch(self, patient: Patient) -> None:
        context, source = self._context, self._source
        address = socket.getaddrinfo(source.host, source.port, type=socket.SOCK_STREAM)[0][4][0]
        arrival = Arrival(Origin.FETCHED, source.ae_title, str(address))
        assumed = self._intake.assumed_issuer(arrival)
        identity = Identity(patient.identifier, patient.issuer, patient.birth_date, assumed)
        with context.database.read() as session:
            pushed = priors.pushed_studies(session, patient.id)
        with associate(context.settings, source, [build_context(query_retrieve.FIND)]) as association:
            found = list(eye_images(association, identity, pushed))
        with context.database.write() as session:
            detail = f"{sum(len(series.uids) for series in found)} earlier images found in {source.ae_title}"
            audit.record(session, context.settings.ae_title, Action.QUERY, detail, patient.id)
        refusal = Refused("It did not send every image that it lists")
        for batch in self._missing(found, patient.id):
            try:
                self._retrieve(batch, identity, arrival)
            except Refused as error:  # one damaged series must not keep back the others
                refusal = error
        if any(self._missing(found, patient.id)):
            raise refusal

    def _missing(self, found: list[Instances], patient_id: int) -> Iterator[Instances]:
        for series in found:
            for start in range(0, len(series.uids), BATCH):
                uids = series.uids[start : start + BATCH]
                with self._context.database.read() as session:
                    if session.get(Patient, patient_id) is None:  # erased meanwhile
                        return
                    stored = priors.stored(session, uids)
                if wanted := [uid for uid in uids if uid not in stored]:
                    yield replace(series, uids=wanted)

    def _retrieve(self, batch: Instances, identity: Identity, arrival: Arrival) -> None:
        settings = self._context.settings
        self._intake.store.require_room()
        if settings.query_method == "get":
            query_retrieve.get(settings, self._source, batch, partial(self._store, identity, arrival))
        else:
            with self._intake.awaited.expecting(batch.uids):
                query_retrieve.move(settings, self._source, batch)

    def _store(self, identity: Identity, arrival: Arrival, file: bytes) -> int:
        header = read_header(file, self._context.settings.time_zone)
        if not identity.is_meant_by(header.patient_id, header.issuer, header.birth_date):
            return CANNOT_UNDERSTAND
        self._intake.take_bytes(file, arrival)
        self._on_progress()
        return SUCCESS
