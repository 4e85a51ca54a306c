"""Works through the queue of fetches: each new study's earlier images, `fundusd fetch`, and polling."""

import logging
from collections.abc import Callable
from datetime import timedelta

from daemon.context import Context
from daemon.exceptions import Problem
from daemon.ingest.intake import Intake
from daemon.ingest.retrieval import Retrieval
from daemon.ingest.source import Refused, Source
from daemon.runtime.logs import describe
from db.models import Fetch
from db.queues import priors

log = logging.getLogger(__name__)


class Fetcher:
    """Priors have a job of their own, because a live report waits for them and a search may take hours."""

    def __init__(self, context: Context, source: Source, intake: Intake, on_progress: Callable[[], None]) -> None:
        self._context = context
        self._source = source
        self._intake = intake
        self._on_progress = on_progress
        self._failed_calls = 0
        with context.database.read() as session:
            interrupted = priors.interrupted(session)
        for fetch in interrupted:  # before the listener starts
            self._retrieval(fetch).await_late_images()
        scheduler = context.scheduler
        self._priors = scheduler.add("Fetching earlier images", lambda: self._fetch_due(for_new_studies=True))
        self._missed = scheduler.add("Fetching missed studies", lambda: self._fetch_due(for_new_studies=False))
        if minutes := context.settings.poll_minutes:
            scheduler.add("Polling", self._poll, every_seconds=60 * minutes)
        else:
            with context.database.write() as session:
                priors.stop_polling(session)

    def wake(self) -> None:
        self._priors.wake()

    def _poll(self) -> None:
        settings = self._context.settings
        with self._context.database.write() as session:
            priors.poll(session, timedelta(days=settings.poll_days), settings.time_zone)
        self._missed.wake()

    def _fetch_due(self, for_new_studies: bool) -> None:
        database, stopping = self._context.database, self._context.scheduler.stopping
        while not stopping.is_set():
            with database.read() as session:
                fetch = priors.next_due(session, for_new_studies)
            if fetch is None:
                return
            try:
                self._retrieval(fetch).run()
            except Exception as error:  # whatever it is, it must not keep the next patient waiting
                if not stopping.is_set():
                    self._record(fetch, error)
            else:
                self._failed_calls = 0
                with database.write() as session:
                    priors.finish(session, fetch)
            self._on_progress()

    def _retrieval(self, fetch: Fetch) -> Retrieval:
        return Retrieval(self._context, self._source, self._intake, fetch, self._on_progress)

    def _record(self, fetch: Fetch, error: Exception) -> None:
        why = describe(error)
        self._context.monitor.failures.labels("priors").inc()
        if why != fetch.error:
            log.warning("Cannot fetch from %s: %s", self._source.peer.ae_title, why)
        with self._context.database.write() as session:
            if isinstance(error, Problem) and not isinstance(error, Refused):
                self._failed_calls += 1
                priors.unreachable(session, why, self._failed_calls)
            else:
                priors.refused(session, fetch, why)
