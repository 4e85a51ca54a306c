"""What C-STORE and STOW-RS have in common: a file is written as it arrives, taken in, and answered for."""

import logging
from collections.abc import Callable
from dataclasses import dataclass

from daemon.dicom import limits
from daemon.exceptions import BadFile
from daemon.ingest.arrival import Arrival
from daemon.ingest.intake import Intake
from daemon.runtime.health import Monitor
from daemon.runtime.logs import describe
from daemon.runtime.store import DiskFull, Spool, Store
from db.errors import DatabaseError
from db.patience import patience

log = logging.getLogger(__name__)

OUT_OF_RESOURCES = 0xA700
CANNOT_UNDERSTAND = 0xC000
DISK_CHECK_BYTES = 2**24
ANSWER_SECONDS = 10  # of the database: longer than its wait for a lock, and shorter than a sender's timeout


class IncomingFile:
    """After a refusal the rest is read and dropped, so that the sender gets a status and not a broken line."""

    def __init__(self, open_spool: Callable[[], Spool], store: Store) -> None:
        self._open_spool = open_spool
        self._store = store
        self._spool: Spool | None = None
        self._refusal: Exception | None = None
        self._check_at = 0

    def append(self, data: bytes) -> None:
        if self._refusal is None:
            try:
                self._write(data)
            except (BadFile, DiskFull, OSError) as error:
                self.refuse(error)

    def refuse(self, error: Exception) -> None:
        self._refusal = error.with_traceback(None)
        self.discard()

    def spool(self) -> Spool:
        """The complete file. Raises whatever stopped it from being written."""
        if self._refusal or self._spool is None:
            raise self._refusal or BadFile("The request has no data set.")
        return self._spool

    def discard(self) -> None:
        if self._spool:
            self._spool.discard()

    def _write(self, data: bytes) -> None:
        size = len(data) + (self._spool.size if self._spool else 0)
        limits.check_file_size(size)
        if size >= self._check_at:
            self._store.require_room()
            self._check_at = size + DISK_CHECK_BYTES
        self._spool = self._spool or self._open_spool()
        self._spool.write(data)


@dataclass(frozen=True)
class StoreFailure:
    status: int
    why: str


@dataclass(frozen=True)
class Reception:
    """Takes in what a sender has sent, and logs and counts what became of it."""

    intake: Intake
    monitor: Monitor
    on_arrival: Callable[[], None]

    def take(self, file: IncomingFile, arrival: Arrival) -> StoreFailure | None:
        try:
            with self.monitor.seconds.labels("receive").time(), patience(ANSWER_SECONDS):
                receipt = self.intake.take_spool(file.spool(), arrival)
        except BadFile as error:
            return self.refuse(arrival, CANNOT_UNDERSTAND, str(error))
        except (DiskFull, OSError, DatabaseError) as error:
            return self.refuse(arrival, OUT_OF_RESOURCES, describe(error))
        except Exception:  # pynetdicom would answer with a failure too, but its log is off
            log.exception("An object from %s could not be stored", arrival.actor)
            return self.refuse(arrival, CANNOT_UNDERSTAND, "Internal error")
        self.on_arrival()
        outcome = "new" if receipt.is_new else "resent" if receipt.image_id else "own_output"
        self.monitor.received.labels(outcome).inc()
        log.debug("Image %s from %s: %s", receipt.image_id, arrival.actor, outcome)
        if receipt.uid_conflict:
            log.warning("Image %d has the UID of another image with other content; both are kept", receipt.image_id)
        return None

    def refuse(self, arrival: Arrival, status: int, why: str) -> StoreFailure:
        log.warning("Refused an object from %s: %s", arrival.actor, why)
        self.monitor.failures.labels("receipt").inc()
        return StoreFailure(status, why)
