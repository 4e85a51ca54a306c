"""Whether an image sent now would be stored, analysed and reported; and Prometheus metrics."""

import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from time import monotonic

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client.core import GaugeMetricFamily
from sqlalchemy import event, select
from sqlalchemy.engine import ExceptionContext
from sqlalchemy.orm import Session

from daemon.runtime.logs import describe
from daemon.runtime.store import DiskFull, Store
from db import broken_files
from db.clock import now
from db.database import Database
from db.errors import DatabaseError, is_outage
from db.models import Heartbeat
from db.queues import overview
from db.queues.tasks import KINDS

SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 120)
HEARTBEAT_SECONDS = 3

Check = Callable[[], str | None]
"""Returns what is wrong, if anything."""


class Monitor:
    def __init__(self, database: Database, store: Store) -> None:
        self._database = database
        self._store = store
        self._outage: str | None = None  # met by any statement since the last heartbeat began
        self._writing_since: float | None = None
        event.listen(database.engine, "handle_error", self._note_error)
        self.checks: dict[str, Check] = {"database": self._check_database, "disk": self._check_disk}
        self.add_query("files", broken_files.summary)
        self.registry = registry = CollectorRegistry()
        self.received = Counter("fundusd_received", "Objects received", ["outcome"], registry=registry)
        self.analysed = Counter("fundusd_analysed", "Images analysed", ["status"], registry=registry)
        self.delivered = Counter("fundusd_delivered", "Objects delivered", ["destination"], registry=registry)
        self.failures = Counter("fundusd_failures", "Failed attempts", ["stage"], registry=registry)
        self.seconds = Histogram("fundusd_stage_seconds", "Time a stage", ["stage"], registry=registry, buckets=SECONDS)
        for stage in ("association", "receipt", *KINDS):
            self.failures.labels(stage)
        ProcessCollector(registry=registry)
        registry.register(self)

    def add_query(self, name: str, query: Callable[[Session], str | None]) -> None:
        """A check that reads the database. While that is failing, its own check says so."""

        def check() -> str | None:
            if not self._known_outage():
                with suppress(DatabaseError), self._database.read() as session:
                    return query(session)
            return None

        self.checks[name] = check

    def health(self) -> dict[str, bool]:
        return {name: check() is None for name, check in list(self.checks.items())}

    def write_heartbeat(self, troubles: Iterable[str], destinations: list[str]) -> None:
        """Only a write shows that the database is neither locked, nor full, nor a standby."""
        self._writing_since = monotonic()
        try:
            problems = [check() for name, check in list(self.checks.items()) if name != "database"]
            with self._database.write() as session:
                distinct = dict.fromkeys(filter(None, (*problems, *troubles)))
                session.merge(Heartbeat(id=1, at=now(), problems=list(distinct), destinations=destinations))
            self._outage = None
        except DatabaseError as error:
            self._outage = describe(error)
        finally:
            self._writing_since = None

    def collect(self) -> Iterator[GaugeMetricFamily]:
        health = self.health()
        yield _gauge("fundusd_healthy", "1 where a check of /healthz passes", "check", health)
        with suppress(OSError):
            free = self._store.free_bytes()
            yield GaugeMetricFamily("fundusd_disk_free_bytes", "Free on the data folder's disk", free)
        if not health["database"]:
            return
        with self._database.read() as session:
            queues, stuck = overview.queues(session), overview.stuck(session)
        ages = {queue.name: (now() - queue.oldest).total_seconds() if queue.oldest else 0 for queue in queues}
        aside = {kind: sum(each.count for each in stuck if each.set_aside and each.kind == kind) for kind in KINDS}
        yield _gauge("fundusd_queue_depth", "Tasks waiting", "queue", {queue.name: queue.waiting for queue in queues})
        yield _gauge("fundusd_queue_age_seconds", "How long the first task has waited", "queue", ages)
        yield _gauge("fundusd_set_aside", "Tasks that wait for `fundusd retry`", "stage", aside)

    def _note_error(self, context: ExceptionContext) -> None:
        if (error := context.sqlalchemy_exception) and is_outage(error) and not context.is_pre_ping:
            self._outage = describe(error)

    def _known_outage(self) -> str | None:
        since = self._writing_since
        return "The database takes no writes" if since and monotonic() - since > HEARTBEAT_SECONDS else self._outage

    def _check_database(self) -> str | None:
        if outage := self._known_outage():
            return outage
        try:
            with self._database.read() as session:
                session.scalar(select(1))
        except DatabaseError as error:
            return describe(error)
        return None

    def _check_disk(self) -> str | None:
        try:
            self._store.require_room()
            with tempfile.TemporaryFile(dir=self._store.incoming, buffering=0) as file:
                file.write(b"\0")
        except DiskFull as error:
            return str(error)
        except OSError as error:
            return f"The data folder cannot be written: {error.strerror}"
        return None


def _gauge(name: str, meaning: str, label: str, values: Mapping[str, float]) -> GaugeMetricFamily:
    gauge = GaugeMetricFamily(name, meaning, labels=[label])
    for key, value in values.items():
        gauge.add_metric([key], value)
    return gauge
