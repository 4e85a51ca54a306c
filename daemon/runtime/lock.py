"""One daemon to a data folder, and one to a database."""

import fcntl
import os
import time
from pathlib import Path

from sqlalchemy import Connection, func, select, text

from daemon.exceptions import Problem
from daemon.settings import Settings
from db.database import WRITE_LOCK, Database
from db.errors import DatabaseError

INSTANCE_LOCK = WRITE_LOCK + 1
_HOLDER = text(
    "SELECT pid FROM pg_locks JOIN pg_database d ON d.oid = database "
    "WHERE locktype = 'advisory' AND objid = :key AND datname = current_database()"
)


class AlreadyRunning(Problem):
    pass


class InstanceLock:
    """The operating system and PostgreSQL release their locks when the process dies, however it dies."""

    def __init__(self, settings: Settings, database: Database) -> None:
        self._folder = settings.data_dir
        self._descriptor: int | None = None
        self._database = database
        self._connection: Connection | None = None

    def acquire(self) -> None:
        self._descriptor = _lock(self._folder)
        if self._descriptor is None:
            time.sleep(0.2)  # `is_running` holds it for an instant
            self._descriptor = _lock(self._folder)
        if self._descriptor is None:
            raise AlreadyRunning(f"Another fundusd is running on {self._folder}")
        try:
            self.renew()
        except AlreadyRunning:
            self.release()
            raise

    def renew(self) -> None:
        """Takes the database's lock again after the server has restarted."""
        if self._database.is_sqlite:
            return
        try:
            if self._connection:
                self._connection.execute(select(1))
                return
            self._connection = self._database.engine.connect().execution_options(isolation_level="AUTOCOMMIT")
            if not self._connection.scalar(select(func.pg_try_advisory_lock(INSTANCE_LOCK))):
                raise AlreadyRunning("Another fundusd is running on this database")
        except (DatabaseError, AlreadyRunning):
            self._disconnect()
            raise

    def release(self) -> None:
        self._disconnect()
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None

    def _disconnect(self) -> None:
        if connection := self._connection:
            self._connection = None
            connection.invalidate()  # back in the pool, it would keep the lock
            connection.close()


def is_running(settings: Settings, database: Database) -> bool:
    if not database.is_sqlite:  # the daemon may be on another machine
        with database.read() as session:
            return bool(session.scalar(_HOLDER, {"key": INSTANCE_LOCK}))
    if not settings.data_dir.is_dir():
        return False
    descriptor = _lock(settings.data_dir, fcntl.LOCK_SH)
    if descriptor is not None:
        os.close(descriptor)
    return descriptor is None


def _lock(folder: Path, mode: int = fcntl.LOCK_EX) -> int | None:
    """Locks the folder itself, so that there is no file to go stale or to be deleted."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        return None
    return descriptor
