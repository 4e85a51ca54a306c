"""Workers of a Dask cluster. They need no database and no shared disk."""

import logging
from collections.abc import Callable
from concurrent.futures import CancelledError
from contextlib import suppress
from functools import partial
from pathlib import Path
from time import monotonic
from typing import Any

import dask
from distributed import Client, KilledWorker, Security

from daemon.settings import Settings
from daemon.workers.base import START_SECONDS, Allocation, MachineFault, Unavailable, WorkerPool, WorkFailed
from daemon.workers.faults import guarded

log = logging.getLogger(__name__)

ANSWER_SECONDS = 15
REFUSAL_SECONDS = 60


class ClusterWorker:
    """Tasks are pinned to it. Left free, Dask would carry an image that crashes workers to one after another."""

    def __init__(self, client: Any, address: str, facts: dict[str, Any], warm: Callable[[Allocation], object]) -> None:
        has_gpu = facts["resources"].get("GPU", 0) >= 1
        self.name = address
        self.allocation = Allocation("cuda" if has_gpu else "cpu", facts["nthreads"])
        self.usable = False
        self.gone: Exception | None = None
        self._client = client
        self._warm = warm
        self._refusal: tuple[float, str] | None = None
        self._executor = client.get_executor(pure=False, workers=[address], resources={"GPU": 1} if has_gpu else None)

    def prepare(self) -> None:
        if self.gone:
            raise Unavailable(str(self.gone))
        if self.usable:
            return
        if self._refusal is None or monotonic() > self._refusal[0]:
            try:
                self.run(partial(self._warm, self.allocation), START_SECONDS)
            except (WorkFailed, Unavailable) as error:
                self._refusal = monotonic() + REFUSAL_SECONDS, f"The worker is refused. {error}"
            else:
                self.usable = True
                return
        raise Unavailable(self._refusal[1])

    def load(self, path: Path) -> bytes:
        return path.read_bytes()

    def run[T](self, task: Callable[[], T], timeout: float) -> T:
        if self._client.status != "running":
            raise Unavailable("The cluster's scheduler is lost")
        future = self._executor.submit(guarded, task)
        deadline = monotonic() + timeout
        try:
            while not self.gone and monotonic() < deadline:
                with suppress(TimeoutError):
                    outcome: T = future.result(0.5)
                    return outcome
        except MachineFault:
            self.usable = False
            self._restart()
            raise
        except KilledWorker:
            raise WorkFailed("The worker crashed, or left the cluster") from None
        except CancelledError, OSError:
            raise Unavailable("The cluster's scheduler is lost") from None
        future.cancel()
        if self.gone:
            raise self.gone
        self.usable = False
        self.gone = WorkFailed(f"The worker was stopped after {timeout:g} seconds without an answer")
        self._restart()
        raise self.gone

    def _restart(self) -> None:
        with suppress(OSError, ValueError):  # a worker without a nanny cannot be restarted, and is left alone
            self._client.restart_workers([self.name], timeout=ANSWER_SECONDS, raise_for_error=False)


class Cluster:
    """Keeps a dispatcher's workers in step with the scheduler's."""

    def __init__(self, settings: Settings, dispatcher: WorkerPool, warm: Callable[[Allocation], object]) -> None:
        self._address = settings.cluster
        self._security = _security(settings)
        self._dispatcher = dispatcher
        self._warm = warm
        self._client: Any = None
        self._workers: dict[str, ClusterWorker] = {}
        dask.config.set({"distributed.admin.large-graph-warning-threshold": "2 GiB"})  # a task carries its images

    def watch(self) -> None:
        try:
            present = self._list_workers()
        except Exception as error:  # a lost connection shows as any of a dozen exceptions
            self.close()
            raise Unavailable(f"Cannot reach the Dask scheduler at {self._address}") from error
        for address in self._workers.keys() - present.keys():
            self._drop(address, WorkFailed("The worker crashed, or left the cluster"))
        for address in present.keys() - self._workers.keys():
            log.info("Worker %s is in the cluster", address)
            self._workers[address] = ClusterWorker(self._client, address, present[address], self._warm)
            self._dispatcher.add_worker(self._workers[address])

    def close(self) -> None:
        for address in list(self._workers):
            self._drop(address, Unavailable("The cluster's scheduler is lost"))
        client, self._client = self._client, None
        if client:
            with suppress(OSError):
                client.close(timeout=2)

    def _list_workers(self) -> dict[str, dict[str, Any]]:
        if self._client is None:
            self._client = Client(self._address, security=self._security, timeout=5, set_as_default=False)
        if self._client.status != "running":
            raise ConnectionError
        identity = self._client.sync(self._client.scheduler.identity, n_workers=-1, callback_timeout=ANSWER_SECONDS)
        return dict(identity["workers"])

    def _drop(self, address: str, why: Exception) -> None:
        if worker := self._workers.pop(address, None):
            worker.gone = why
            self._dispatcher.remove_worker(worker)


def _security(settings: Settings) -> Any:
    if not str(settings.cluster).startswith("tls:"):
        return None
    return Security(
        require_encryption=True,
        tls_ca_file=str(settings.cluster_ca),
        tls_client_cert=str(settings.cluster_certificate),
        tls_client_key=str(settings.cluster_key),
    )
