"""The daemon: the stages, with a DICOM listener and a web server in front."""

import atexit
import fcntl
import gc
import logging
import os
import queue
import signal
from contextlib import ExitStack, suppress
from typing import NoReturn

from daemon.dimse.commitment import Commitments
from daemon.dimse.storage_scp import Listener
from daemon.ingest.incoming import Reception
from daemon.ingest.intake import Intake
from daemon.jobs import nightly
from daemon.jobs.fetch import plan_fetching
from daemon.jobs.scheduler import troubles
from daemon.jobs.stages import Stages
from daemon.jobs.upkeep import Upkeep
from daemon.runtime.database import open_database
from daemon.runtime.health import HEARTBEAT_SECONDS
from daemon.runtime.heap import give_back_freed_memory
from daemon.runtime.lock import AlreadyRunning, InstanceLock, stages_lock
from daemon.runtime.logs import start_logging
from daemon.settings import Settings
from daemon.web.access import directions
from daemon.web.app import create_app
from daemon.web.server import WebServer
from daemon.web.stow import stow_router
from daemon.workers.tasks import Toolkit
from db import wal
from db.clock import now
from db.queues import destinations

log = logging.getLogger(__name__)

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
WRITE_WAIT_SECONDS = 7
"""So that a sender hears "out of resources" before its own timeout."""


class Service:
    def __init__(self, settings: Settings, toolkit: Toolkit) -> None:
        self.settings = settings
        self.database = open_database(settings, create=True)
        self.database.write_wait_seconds = WRITE_WAIT_SECONDS
        self._lock = InstanceLock(settings, self.database)
        self._lock.acquire()
        self.stages = Stages(settings, self.database, toolkit, lambda: nightly.is_night(settings, now()))
        self.scheduler = self.stages.context.scheduler
        self.intake = Intake(settings, self.database)
        self._fetcher = plan_fetching(self.stages.context, self.intake, self.stages.wake)
        self._titles = [peer.ae_title for peer in settings.destinations]
        self._evicted: queue.Queue[AlreadyRunning] = queue.Queue()

    def run(self) -> NoReturn:
        """Until KeyboardInterrupt. Images are accepted while the workers are still warming up."""
        settings, context = self.settings, self.stages.context
        fingerprint = self.stages.analysis.fingerprint
        context.store.sweep()
        with self.stages, ExitStack() as front:
            app = create_app(settings, self.database, context.monitor, fingerprint, context.toolkit.compare)
            app.include_router(stow_router(settings, Reception(self.intake, context.monitor, self._on_arrival)))
            front.enter_context(WebServer(settings, app))
            listener = Listener(context, self.intake, Commitments(context), self._on_arrival)
            front.enter_context(listener)
            self.scheduler.add_at("Nightly reprocessing", self._queue_stale, nightly.trigger(settings))
            self.scheduler.add("Finishing an erasure", lambda: wal.finish(self.database))
            Upkeep(context).schedule()
            self.scheduler.add("The heartbeat", self._write_heartbeat, HEARTBEAT_SECONDS)
            self.scheduler.add("Checking the destinations", self._check_destinations, every_seconds=30)
            self.scheduler.add("The instance lock", self._keep_lock, every_seconds=5)
            gc.freeze()  # pynetdicom forces collections, which need not walk every imported module
            listener.start()
            log.info("%s", directions(settings, self.database))
            if not settings.destinations:
                log.info("No destination is set: results are stored, and no report is sent")
            self._take_over_stages()
            self.stages.start()
            raise self._evicted.get()

    def _take_over_stages(self) -> None:
        """The lock is held until this process ends."""
        if not (lock := stages_lock(self.settings)).acquire():
            log.info("Waiting for a command that is analysing to hand the work over")
            lock.acquire(fcntl.LOCK_EX)
        with self.database.write() as session:
            for title in destinations.newly_unknown(session, self._titles):
                log.warning("Deliveries wait for %s. %s", title, destinations.UNKNOWN)
            destinations.reconcile(session, self._titles)

    def _write_heartbeat(self) -> None:
        self.stages.context.monitor.write_heartbeat(troubles(self.scheduler.jobs()), self._titles)

    def _check_destinations(self) -> None:
        """A command with other settings may queue deliveries too."""
        with self.database.read() as session:
            unknown = destinations.newly_unknown(session, self._titles)
        if unknown:
            with self.database.write() as session:
                destinations.reconcile(session, self._titles)

    def _on_arrival(self) -> None:
        self.stages.analysis.wake()
        if self._fetcher:
            self._fetcher.wake()

    def _queue_stale(self) -> None:
        nightly.queue_stale(self.settings, self.database, self.stages.analysis.fingerprint, now())

    def _keep_lock(self) -> None:
        try:
            self._lock.renew()
        except AlreadyRunning as error:
            self._evicted.put(error)


def serve(settings: Settings, toolkit: Toolkit) -> NoReturn:
    """Runs the daemon as this process, until SIGTERM or Ctrl-C."""
    os.umask(0o077)
    give_back_freed_memory()
    start_logging(settings.log_level)
    for number in STOP_SIGNALS:
        signal.signal(number, _interrupt)
    with suppress(KeyboardInterrupt):
        Service(settings, toolkit).run()
    log.info("Stopped")
    # A thread may still be waiting on a silent peer. Its work is in the database, so there is no need to wait with it.
    atexit._run_exitfuncs()
    os._exit(0)


def _interrupt(*_: object) -> None:
    for number in STOP_SIGNALS:  # a second signal must not cut the orderly stop short
        signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt
