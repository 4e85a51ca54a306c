"""One daemon to a data folder and to a database, and one process at a time that runs the stages."""

import time

from sqlalchemy import Connection, func, select, text

from daemon.exceptions import Problem
from daemon.runtime.folder_lock import FolderLock, is_locked
from daemon.runtime.store import Store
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
        self._data_dir = settings.data_dir
        self._folder = FolderLock(settings.data_dir)
        self._database = database
        self._connection: Connection | None = None

    def acquire(self) -> None:
        if not self._folder.acquire():
            time.sleep(0.2)  # `is_running` holds it for an instant
            if not self._folder.acquire():
                raise AlreadyRunning(f"Another fundusd is running on {self._data_dir}")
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
        except DatabaseError, AlreadyRunning:
            self._disconnect()
            raise

    def release(self) -> None:
        self._disconnect()
        self._folder.release()

    def _disconnect(self) -> None:
        if connection := self._connection:
            self._connection = None
            connection.invalidate()  # back in the pool, it would keep the lock
            connection.close()


def stages_lock(settings: Settings) -> FolderLock:
    """Held by the daemon, or by a command that analyses until a daemon starts."""
    return FolderLock(Store(settings).images)


def deletion_lock(settings: Settings) -> FolderLock:
    """Shared by backups, so that no file is cleared away between their snapshot and their copy."""
    return FolderLock(Store(settings).outputs)


def is_running(settings: Settings, database: Database) -> bool:
    if not database.is_sqlite:  # the daemon may be on another machine
        with database.read() as session:
            return bool(session.scalar(_HOLDER, {"key": INSTANCE_LOCK}))
    return is_locked(settings.data_dir)
