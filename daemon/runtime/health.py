"""Health and Prometheus metrics."""

from collections.abc import Callable, Iterator, Mapping

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client.core import GaugeMetricFamily
from sqlalchemy import select

from daemon.runtime.store import Store
from db.clock import now
from db.database import Database
from db.errors import DatabaseError
from db.queues import overview
from db.queues.tasks import KINDS

SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 120)


class Monitor:
    def __init__(self, database: Database, store: Store) -> None:
        self._database = database
        self._store = store
        self.checks: dict[str, Callable[[], bool]] = {"database": self._database_answers, "disk": store.has_room}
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

    def health(self) -> dict[str, bool]:
        return {name: check() for name, check in self.checks.items()}

    def collect(self) -> Iterator[GaugeMetricFamily]:
        health = self.health()
        yield _gauge("fundusd_healthy", "1 where a check of /healthz passes", "check", health)
        yield GaugeMetricFamily("fundusd_disk_free_bytes", "Free on the data folder's disk", self._store.free_bytes())
        if not health["database"]:
            return
        with self._database.read() as session:
            queues, stuck = overview.queues(session), overview.stuck(session)
        ages = {queue.name: (now() - queue.oldest).total_seconds() if queue.oldest else 0 for queue in queues}
        aside = {kind: sum(each.count for each in stuck if each.set_aside and each.kind == kind) for kind in KINDS}
        yield _gauge("fundusd_queue_depth", "Tasks waiting", "queue", {queue.name: queue.waiting for queue in queues})
        yield _gauge("fundusd_queue_age_seconds", "How long the first task has waited", "queue", ages)
        yield _gauge("fundusd_set_aside", "Tasks that wait for `fundusd retry`", "stage", aside)

    def _database_answers(self) -> bool:
        try:
            with self._database.read() as session:
                return session.scalar(select(1)) == 1
        except DatabaseError:
            return False


def _gauge(name: str, meaning: str, label: str, values: Mapping[str, float]) -> GaugeMetricFamily:
    gauge = GaugeMetricFamily(name, meaning, labels=[label])
    for key, value in values.items():
        gauge.add_metric([key], value)
    return gauge
