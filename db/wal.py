"""SQLite overwrites deleted rows, but their old pages last until its log is emptied, which an open reader prevents."""

import sqlite3
import time
from contextlib import closing
from pathlib import Path

from db.database import Database

WRITERS_WAIT_SECONDS = 0.05


def forget_deleted(database: Database, patience_seconds: float) -> bool:
    """False if a reader outlasts the patience. `finish` then does the rest."""
    deadline = time.monotonic() + patience_seconds
    while database.is_sqlite and not _empty_log(database):
        if time.monotonic() >= deadline:
            return False
        time.sleep(4 * WRITERS_WAIT_SECONDS)
    return True


def finish(database: Database) -> None:
    if is_unfinished(database):
        _empty_log(database)


def is_unfinished(database: Database) -> bool:
    return database.is_sqlite and _reminder(database).exists()


def _empty_log(database: Database) -> bool:
    _reminder(database).unlink(missing_ok=True)  # first, or an erasure that ends meanwhile would lose its own
    is_busy = True
    try:
        with closing(sqlite3.connect(str(database.engine.url.database), timeout=WRITERS_WAIT_SECONDS)) as connection:
            is_busy, *_ = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
    except sqlite3.OperationalError:  # locked for longer than it waits
        pass
    finally:
        if is_busy:
            _reminder(database).touch(mode=0o600)
    return not is_busy


def _reminder(database: Database) -> Path:
    return Path(f"{database.engine.url.database}-erasing")
