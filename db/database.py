"""Connections and transactions, on SQLite and PostgreSQL."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic

from sqlalchemy import create_engine, event, inspect, make_url, text
from sqlalchemy.exc import DBAPIError, OperationalError
from sqlalchemy.orm import Session, sessionmaker

from db import patience

SQLITE_PRAGMAS = (
    "journal_mode = WAL",  # readers never hold up receipt
    "synchronous = FULL",  # a commit survives a power cut
    "foreign_keys = ON",
    "secure_delete = ON",
    "journal_size_limit = 67108864",
)
WRITE_WAIT_SECONDS = 60
WRITE_LOCK = 0x66756E64  # any number that other users of the database do not choose
READ_ONLY = "25006"  # PostgreSQL's SQLSTATE
POSTGRES_OPTIONS = {"connect_timeout": 5, "keepalives_idle": 30, "keepalives_interval": 10, "tcp_user_timeout": 60_000}


class Database:
    """Writers take turns on either engine, so a transaction may check for a row and then insert it."""

    def __init__(self, url: str) -> None:
        self.is_sqlite = make_url(url).get_backend_name() == "sqlite"
        self.engine = create_engine(
            url,
            connect_args={"timeout": WRITE_WAIT_SECONDS} if self.is_sqlite else POSTGRES_OPTIONS,
            pool_pre_ping=not self.is_sqlite,
            pool_size=10,
            max_overflow=30,
            hide_parameters=True,  # errors are logged, and parameters hold names
        )
        if self.is_sqlite:
            event.listen(self.engine, "connect", _configure_sqlite)
        else:
            event.listen(self.engine, "do_connect", patience.connect)
        self._sessions = sessionmaker(self.engine, expire_on_commit=False)
        self.write_wait_seconds: float = WRITE_WAIT_SECONDS  # for the other writers, in all
        self._turn = threading.Lock()  # SQLite's own waiting sleeps and polls

    @contextmanager
    def read(self) -> Iterator[Session]:
        """A consistent snapshot."""
        with self._sessions() as session:
            if self.is_sqlite:
                session.connection().exec_driver_sql("BEGIN")
            else:
                session.connection(execution_options={"isolation_level": "REPEATABLE READ"})
            yield session

    @contextmanager
    def write(self) -> Iterator[Session]:
        """One transaction, durable when the block ends. Keep it short: receipt waits for it."""
        deadline = monotonic() + self.write_wait_seconds
        if not self._turn.acquire(timeout=self.write_wait_seconds):
            raise OperationalError(None, None, TimeoutError("database is locked"))
        try:
            with self._sessions.begin() as session:
                self._lock(session, max(1, round(1000 * (deadline - monotonic()))))
                yield session
        except DBAPIError as error:
            if getattr(error.orig, "sqlstate", None) == READ_ONLY:
                self.engine.dispose()  # after a failover, new connections reach the new primary
            raise
        finally:
            self._turn.release()

    def _lock(self, session: Session, milliseconds: int) -> None:
        execute = session.connection().exec_driver_sql
        if self.is_sqlite:
            execute(f"PRAGMA busy_timeout = {milliseconds}")
            execute("BEGIN IMMEDIATE")
        else:
            execute(f"SELECT set_config('lock_timeout', '{milliseconds}', true), pg_advisory_xact_lock({WRITE_LOCK})")

    def revision(self) -> str | None:
        """The migration that the schema is at; None for an empty database."""
        with self.read() as session:
            if not inspect(session.connection()).has_table("alembic_version"):
                return None
            return session.scalar(text("SELECT version_num FROM alembic_version"))  # type: ignore[no-any-return]

    def close(self) -> None:
        self.engine.dispose()


def widen_cache(session: Session) -> None:
    """For a command that reads everything. With its usual 2 MB, SQLite reads the same pages again and again."""
    if session.get_bind().dialect.name == "sqlite":
        session.connection().exec_driver_sql("PRAGMA cache_size = -40000")


def _configure_sqlite(connection: sqlite3.Connection, _: object) -> None:
    connection.isolation_level = None  # `read` and `write` begin their own transactions
    for pragma in SQLITE_PRAGMAS:
        connection.execute(f"PRAGMA {pragma}")
