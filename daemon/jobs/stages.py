"""An image's way from the store to the PACS: analyse, compare, report, deliver."""

import logging
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING

from daemon.context import Context
from daemon.exceptions import Problem
from daemon.jobs.analyse import CPU_BATCH, AnalysisDispatcher
from daemon.jobs.backlog import BacklogWorkers
from daemon.jobs.compare import ComparisonDispatcher
from daemon.jobs.deliver import Deliveries
from daemon.jobs.report import ReportDispatcher
from daemon.jobs.scheduler import Scheduler, troubles
from daemon.runtime.cores import usable_cores, usable_memory
from daemon.runtime.health import Monitor
from daemon.runtime.heap import keep_freed_memory
from daemon.runtime.store import Store
from daemon.settings import Settings
from daemon.workers.base import Allocation, Unavailable
from daemon.workers.devices import find_devices, plan_allocations, plan_backlog
from daemon.workers.local import LocalWorker, WorkerLost
from daemon.workers.local_tasks import warm_writer
from daemon.workers.processes import start_server
from daemon.workers.tasks import Toolkit
from db.database import Database
from db.models import Commitment, Delivery, Run
from db.queues import destinations, runs, tasks
from db.terms import Priority

if TYPE_CHECKING:
    from daemon.workers.cluster import Cluster

log = logging.getLogger(__name__)

STOP_SECONDS = 5
MOST_OTHER_WORKERS = 8
"""Of each kind, to compare and to write reports. More would outrun the daemon."""


class Stages:
    """Leaving the `with` block stops them."""

    def __init__(self, settings: Settings, database: Database, toolkit: Toolkit, is_night: Callable[[], bool]) -> None:
        start_server(() if settings.cluster else toolkit.modules)
        store = Store(settings)
        store.prepare()
        scheduler = Scheduler(settings.time_zone)
        self.context = context = Context(settings, database, store, Monitor(database, store), scheduler, toolkit)
        self._workers = ExitStack()

        self.analysis = AnalysisDispatcher(context, is_night)
        self._backlog = AnalysisDispatcher(context, is_night)
        self._reports = ReportDispatcher(context)
        self._comparisons = comparisons = ComparisonDispatcher(context)
        self.analysis.following = self._backlog.following = [comparisons, self._reports]
        comparisons.following = [self._reports]
        self._reports.following = [Deliveries(context)]
        jobs, checks = scheduler.jobs(), context.monitor.checks
        checks["workers"] = self.analysis.trouble
        checks["stages"] = lambda: next(iter(troubles(jobs)), None) or comparisons.failure() or comparisons.trouble()
        if titles := [peer.ae_title for peer in settings.destinations]:
            checks["reports"] = self._reports.trouble
            context.monitor.add_query("delivery", partial(destinations.failure, titles=titles))

    def __enter__(self) -> Stages:
        return self

    def __exit__(self, *_: object) -> None:
        self.context.scheduler.stopping.set()
        self._workers.close()
        self.context.scheduler.stop(STOP_SECONDS)

    def start(self, only_backlog: bool = False) -> None:
        """With `stages_lock` held. Returns when the first worker on this machine is warm, or raises Problem.

        A command has no live images to be ready for, and asks for `only_backlog`.
        """
        settings = self.context.settings
        with self.context.database.write() as session:
            for kind in (Run, Delivery, Commitment):
                tasks.hasten(session, kind)
        self.context.scheduler.start()
        for number in range(min(MOST_OTHER_WORKERS, max(1, usable_cores() // 2))):
            self._comparisons.add_worker(self._local(f"comparison-{number + 1}", Allocation(), keep_freed_memory))
            if settings.destinations:
                self._reports.add_worker(self._local(f"reports-{number + 1}", Allocation(), warm_writer))
        if settings.cluster:
            self._join_cluster()
        else:
            self._start_analysis_workers(only_backlog)

    def wake(self) -> None:
        """There may be something new to analyse or to report."""
        self.analysis.wake()
        self._reports.wake()

    def _local(self, name: str, allocation: Allocation, warm: Callable[[], object]) -> LocalWorker:
        worker = LocalWorker(name, allocation, warm, self.context.settings.log_level)
        self._workers.callback(worker.close)
        return worker

    def _start_analysis_workers(self, only_backlog: bool) -> None:
        settings, cores, memory = self.context.settings, usable_cores(), usable_memory()
        found, gpu_memory = find_devices(settings.devices)
        allocations = plan_allocations(found, settings.workers, cores, memory, gpu_memory)
        backlog = [] if settings.workers else plan_backlog(allocations, cores, memory)
        if backlog and only_backlog:
            with self.context.database.read() as session:
                allocations = backlog[: max(1, runs.pending(session, Priority.BACKLOG) // CPU_BATCH)]
        elif backlog:
            self.analysis.lowest, self._backlog.highest = Priority.PRIOR, Priority.BACKLOG
            self._watch("The backlog's workers", BacklogWorkers(self._backlog, backlog))
        workers = [
            self._local(f"analysis-{number}", allocation, partial(self.analysis.task, allocation))
            for number, allocation in enumerate(allocations, 1)
        ]
        firsts = {worker.allocation.device: worker for worker in reversed(workers)}.values()
        for worker in sorted(workers, key=lambda each: each in firsts):
            if worker in firsts:  # so that a wrong device ends the command
                _prepare_unless_killed(worker)
            self.analysis.add_worker(worker)
        devices = ", ".join(f"{allocation.device} × {allocation.threads}" for allocation in allocations)
        log.info("Workers are ready (device × threads): %s; pipeline %s", devices, self.analysis.fingerprint)

    def _join_cluster(self) -> None:
        try:
            from daemon.workers.cluster import Cluster
        except ModuleNotFoundError:
            raise Problem("A cluster needs Dask: pip install 'fundusd[cluster]'") from None
        self._watch("The cluster", Cluster(self.context.settings, self.analysis, self.analysis.task))

    def _watch(self, name: str, workers: BacklogWorkers | Cluster) -> None:
        self._workers.callback(workers.close)
        self.context.scheduler.add(name, workers.watch)


def _prepare_unless_killed(worker: LocalWorker) -> None:
    try:
        worker.prepare()
    except Unavailable as error:
        if not isinstance(error.__cause__, WorkerLost):
            raise
        log.warning("%s", error)
