"""One attempt at one fetch. It asks only for what is not stored, so one that was cut short goes on where it stopped."""

import logging
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import timedelta
from functools import cached_property, partial

from daemon.context import Context
from daemon.dicom.header import Header
from daemon.exceptions import BadFile, Problem
from daemon.ingest.arrival import Arrival
from daemon.ingest.eye_images import ListedStudy, SoughtPatient, eye_images, studies_between, studies_of
from daemon.ingest.intake import Intake
from daemon.ingest.source import FellSilent, Instances, Refused, Source, TooManyAnswers
from db import audit, erasures
from db.clock import now
from db.models import Fetch, Occasion, Patient
from db.patients import records_of
from db.queues import priors
from db.terms import Action, Origin

log = logging.getLogger(__name__)

BATCH = 20
MAY_BE_PUSHED = timedelta(days=7)
"""A study this recent may yet be pushed. It must not be taken for the late result of a move, and go unreported."""


class Retrieval:
    def __init__(
        self, context: Context, source: Source, intake: Intake, fetch: Fetch, on_progress: Callable[[], None]
    ) -> None:
        self._context = context
        self._source = source
        self._intake = intake
        self._fetch = fetch
        self._on_progress = on_progress
        self._today = now().astimezone(context.settings.time_zone).date()
        self._unwanted: set[str] = set()  # series whose own headers showed them to be someone else's, or erased
        self._late: list[str] = []
        self._failure: Exception | None = None

    def run(self) -> None:
        """One damaged series does not keep back the others: its failure is raised at the end."""
        for studies in self._studies():
            for study, series in self._list(studies):
                for start in range(0, len(series.uids), BATCH):
                    self._bring(study, replace(series, uids=series.uids[start : start + BATCH]))
        if self._unwanted:
            log.info(
                "%d series in the PACS were left there: they are another patient's, or erased", len(self._unwanted)
            )
        if self._failure:
            raise self._failure

    def await_late_images(self) -> None:
        """Of the moves that were under way, or given up, when the daemon last ended."""
        with self._context.database.read() as session:
            uids = priors.missing(session, self._fetch.awaited or ())
        if uids and self._source.sends_to_listener:
            awaited = self._intake.awaited
            awaited.end(awaited.expect(uids, self._as_fetched), may_go_on=True)

    @cached_property
    def _identities(self) -> list[SoughtPatient] | None:
        """Every ID that the patient has had. None where the fetch is for everyone."""
        fetch = self._fetch
        if fetch.patient_id is None:
            return [SoughtPatient(fetch.identifier, fetch.issuer, None)] if fetch.identifier else None
        with self._context.database.read() as session:
            rows = records_of(session, fetch.patient_id)
        return [SoughtPatient(row.identifier, row.issuer, row.birth_date) for row in rows]

    @cached_property
    def _arrival(self) -> Arrival:
        """With the source's address, by which its entry among the senders gives its issuer."""
        peer, address = self._source.peer, None
        with suppress(socket.gaierror):
            address = str(socket.getaddrinfo(peer.host, None, type=socket.SOCK_STREAM)[0][4][0])
        return Arrival(Origin.FETCHED, peer.ae_title, address)

    def _studies(self) -> Iterator[list[ListedStudy]]:
        since = self._fetch.since
        if self._identities is None:
            assert since is not None
            yield from studies_between(self._source, since, self._today + timedelta(days=1))  # its clock may be ahead
            return
        askable = [each for each in self._identities if not priors.has_wildcard(each.identifier)]
        if self._identities and not askable:
            raise Refused(priors.WILDCARD)
        for identity in askable:
            with self._source.searching() as find:
                found = studies_of(find, identity)
            yield [study for study in found if not since or (study.day and study.day >= since)]

    def _list(self, studies: list[ListedStudy]) -> list[tuple[ListedStudy, Instances]]:
        self._require_running()
        fetch, found = self._fetch, list[tuple[ListedStudy, Instances]]()
        studies = [study for study in studies if study.may_show_eyes]
        if studies and fetch.occasion is not Occasion.COMMAND:
            with self._context.database.read() as session:
                arriving = priors.still_arriving(session, fetch, [study.uid for study in studies])
            studies = [study for study in studies if study.uid not in arriving]
        if studies:
            with self._source.searching() as find:
                for study in studies:
                    try:
                        found += [(study, series) for series in eye_images(find, study)]
                    except FellSilent, TooManyAnswers:  # these end the call
                        raise
                    except (Refused, BadFile) as error:
                        self._failure = error
        if self._identities is not None:
            detail = f"{sum(len(series.uids) for _, series in found)} earlier images found in {self._arrival.sender}"
            with self._context.database.write() as session:
                audit.record(session, self._context.settings.ae_title, Action.QUERY, detail, fetch.patient_id)
        return found

    def _bring(self, study: ListedStudy, batch: Instances) -> None:
        since = self._fetch.report_since
        is_reported = bool(self._context.settings.destinations and since and study.day and study.day >= since)
        if not (wanted := self._missing(batch, is_reported)):
            return
        self._require_running()
        self._intake.store.require_room()
        failure = Refused("It did not send every image that it lists")
        try:
            with self._expecting(study, wanted, is_reported):
                self._source.retrieve(replace(batch, uids=wanted), self._as_fetched(self._arrival, is_reported))
        except Refused as error:
            failure = error
        if self._missing(batch, is_reported):
            self._failure = failure
        with self._context.database.write() as session:
            retrieved = len(wanted) - len(priors.missing(session, wanted, is_reported))
            priors.note_progress(session, self._fetch, retrieved, self._late)
        self._on_progress()

    def _missing(self, batch: Instances, is_reported: bool) -> list[str]:
        with self._context.database.read() as session:
            patient_id = self._fetch.patient_id
            if batch.series_uid in self._unwanted or (patient_id and session.get(Patient, patient_id) is None):
                return []
            erased = erasures.erased(session, batch.uids)
            return [uid for uid in priors.missing(session, batch.uids, is_reported) if uid not in erased]

    @contextmanager
    def _expecting(self, study: ListedStudy, uids: list[str], is_reported: bool) -> Iterator[None]:
        if not self._source.sends_to_listener:
            yield
            return
        is_old = not study.day or study.day < self._today - MAY_BE_PUSHED
        if is_old:
            with self._context.database.write() as session:
                priors.note_progress(session, self._fetch, 0, self._late + uids)
        move = self._intake.awaited.expect(uids, partial(self._as_fetched, is_reported=is_reported))
        may_go_on = False
        try:
            yield
        except FellSilent:
            if may_go_on := is_old:
                self._late += uids
            raise
        finally:
            self._intake.awaited.end(move, may_go_on)

    def _as_fetched(self, arrival: Arrival, is_reported: bool = False) -> Arrival:
        """The images of a move may come under another AE title than the one that was asked, with its own issuer."""
        check, was_missed = partial(self._check, self._intake.assumed_issuer(arrival)), self._fetch.since is not None
        return replace(arrival, origin=Origin.FETCHED, wants_report=is_reported, was_missed=was_missed, check=check)

    def _check(self, assumed_issuer: str, header: Header | None) -> None:
        """The image's own header has the last word on whose it is."""
        if header is None:
            return
        stated = SoughtPatient(header.patient_id or "", header.issuer or assumed_issuer, header.birth_date)
        if self._identities is not None and not any(stated.may_be(each) for each in self._identities):
            self._unwanted.add(header.series_uid)
            raise BadFile("It is not of the patient who was asked for.")

    def _require_running(self) -> None:
        if self._context.scheduler.stopping.is_set():
            raise Problem("The daemon is stopping")
