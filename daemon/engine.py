"""Everything between a stored image and a delivered report."""

import logging
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

from daemon.analysing import Analysts
from daemon.chores import Chores
from daemon.cores import CORES_A_WORKER, usable_cores
from daemon.crew import Site
from daemon.lock import InstanceLock
from daemon.monitor import Monitor
from daemon.outbox import Outbox
from daemon.problem import Problem
from daemon.reporting import Writers
from daemon.settings import Settings
from daemon.store import Store
from daemon.workers.base import Seat, Unavailable
from daemon.workers.local import LocalWorker, WorkerLost, find_devices, plan_seats
from daemon.workers.tasks import Toolkit, warm_writer
from db import eyes, tasks
from db.database import Database
from db.models import Commitment, Delivery

log = logging.getLogger(__name__)

STOP_SECONDS = 5


class Engine:
    """Takes the instance lock when made. Leaving the `with` block stops it and gives the lock back."""

    def __init__(self, settings: Settings, database: Database, toolkit: Toolkit, is_night: Callable[[], bool]) -> None:
        store = Store(settings)
        store.prepare()
        self.lock = InstanceLock(settings, database)
        self.lock.acquire()
        store.sweep()
        chores = Chores(settings.time_zone)
        self.site = site = Site(settings, database, store, Monitor(database, store), chores, toolkit)
        self._workers = ExitStack()
        self._comparer = chores.add("Comparison", self._compare)
        self._outboxes = [chores.add(f"Delivery to {to}", Outbox(site, to).send_due) for to in settings.destinations]
        self._writers = Writers(site, self._wake_outboxes)
        self.analysts = Analysts(site, is_night, self._comparer.wake)
        site.monitor.checks["workers"] = self.analysts.is_manned

    def __enter__(self) -> "Engine":
        return self

    def __exit__(self, *_: object) -> None:
        self.site.chores.stopping.set()
        self._workers.close()
        self.site.chores.stop(STOP_SECONDS)
        self.lock.release()

    def start(self) -> None:
        """Returns when the first worker on this machine is warm. Raises Problem if it cannot be."""
        settings = self.site.settings
        with self.site.database.write() as session:
            for kind in (Delivery, Commitment):
                tasks.hasten(session, kind)
        self.site.chores.start()
        if settings.destinations:
            for number in range(max(1, usable_cores() // CORES_A_WORKER)):
                self._writers.enlist(self._local(f"reports-{number + 1}", Seat(), warm_writer))
        if settings.cluster:
            self._join_cluster()
        else:
            self._start_analysts()

    def wake(self) -> None:
        """There may be something new to analyse or to report."""
        self.analysts.wake()
        self._writers.wake()

    def _local(self, name: str, seat: Seat, warm: Callable[[], object]) -> LocalWorker:
        worker = LocalWorker(name, seat, warm, self.site.settings.log_level)
        self._workers.callback(worker.close)
        return worker

    def _start_analysts(self) -> None:
        settings = self.site.settings
        seats = plan_seats(find_devices(settings), settings.workers, usable_cores())
        tried = set()
        for number, seat in enumerate(seats, 1):
            worker = self._local(f"analysis-{number}", seat, partial(self.analysts.task, seat))
            if seat.device not in tried:  # so that a wrong device ends the command
                tried.add(seat.device)
                _prepare_unless_killed(worker)
            self.analysts.enlist(worker)
        devices = ", ".join(f"{seat.device} × {seat.threads}" for seat in seats)
        log.info("Workers are ready (device × threads): %s; pipeline %s", devices, self.analysts.fingerprint)

    def _join_cluster(self) -> None:
        try:
            from daemon.workers.cluster import Cluster
        except ModuleNotFoundError:
            raise Problem("A cluster needs Dask: pip install 'fundusd[cluster]'") from None
        cluster = Cluster(self.site.settings, self.analysts, self.analysts.task)
        self._workers.callback(cluster.close)
        self.site.chores.add("The cluster", cluster.watch)

    def _compare(self) -> None:
        site = self.site
        with site.database.read() as session:
            outdated = eyes.outdated(session)
        for eye in outdated:
            with site.monitor.seconds.labels("compare").time():
                eyes.refresh(site.database, eye, site.toolkit.compare)
            self._writers.wake()
        if outdated:
            self._comparer.wake()
        else:  # a result that belongs to no eye is reported at once
            self._writers.wake()

    def _wake_outboxes(self) -> None:
        for outbox in self._outboxes:
            outbox.wake()


def _prepare_unless_killed(worker: LocalWorker) -> None:
    try:
        worker.prepare()
    except Unavailable as error:
        if not isinstance(error.__cause__, WorkerLost):
            raise
        log.warning("%s", error)
