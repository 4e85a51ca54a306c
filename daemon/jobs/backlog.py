"""Keeps workers for `import` and reprocessing only while there is such work, since each takes most of a gigabyte."""

from collections.abc import Sequence
from functools import partial
from time import monotonic

from daemon.jobs.analyse import CPU_BATCH, AnalysisDispatcher
from daemon.workers.base import Allocation
from daemon.workers.local import LocalWorker

IDLE_SECONDS = 60


class BacklogWorkers:
    def __init__(self, dispatcher: AnalysisDispatcher, allocations: Sequence[Allocation]) -> None:
        self._dispatcher = dispatcher
        self._allocations = allocations
        self._workers: list[LocalWorker] = []
        self._needed_at = 0.0

    def watch(self) -> None:
        context, most = self._dispatcher.context, len(self._allocations)
        with context.database.read() as session:
            waiting = self._dispatcher.next_batch(session, 1 if len(self._workers) == most else most * CPU_BATCH)
        if waiting:
            self._needed_at = monotonic()
        elif monotonic() - self._needed_at > IDLE_SECONDS:
            self.close()
        while len(self._workers) * CPU_BATCH < len(waiting) and not context.scheduler.stopping.is_set():
            allocation = self._allocations[len(self._workers)]
            warm = partial(self._dispatcher.task, allocation)
            worker = LocalWorker(f"backlog-{len(self._workers) + 1}", allocation, warm, context.settings.log_level)
            self._dispatcher.add_worker(worker)
            self._workers.append(worker)

    def close(self) -> None:
        workers, self._workers = self._workers, []
        for worker in workers:
            self._dispatcher.remove_worker(worker)
            worker.close()
