"""When SQLite moves a row to another page, a copy may stay in the old one's unused space, which no deletion reaches."""

import sqlite3
import time
from contextlib import closing

from db.database import SQLITE_PRAGMAS, WRITE_WAIT_SECONDS, Database

TABLES = ("patients", "images", "outputs", "decisions", "fetches")
"""Those that hold names or IDs."""
_PAUSE_SECONDS = 0.1  # SQLite's other writers look for their turn this often


def repack(database: Database) -> None:
    """Refills each table, which overwrites every page of it and of its indexes. Receipt waits meanwhile."""
    if not database.is_sqlite:
        return
    file = str(database.engine.url.database)
    with closing(sqlite3.connect(file, timeout=WRITE_WAIT_SECONDS, isolation_level=None)) as connection:
        for pragma in (*SQLITE_PRAGMAS, "foreign_keys = OFF", "temp_store = MEMORY", "cache_size = -200000"):
            connection.execute(f"PRAGMA {pragma}")
        for table in TABLES:
            began = time.monotonic()
            connection.executescript(
                f"""BEGIN IMMEDIATE;
                CREATE TEMP TABLE kept AS SELECT * FROM {table};
                DELETE FROM {table};
                INSERT INTO {table} SELECT * FROM kept;
                DROP TABLE kept;
                COMMIT"""
            )
            time.sleep(min(time.monotonic() - began, 2 * _PAUSE_SECONDS))
