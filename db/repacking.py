"""When SQLite moves a row to another page, a copy may stay in the old one's unused space, which no deletion reaches."""

import sqlite3
from contextlib import closing

from db.database import SQLITE_PRAGMAS, WRITE_WAIT_SECONDS, Database

MOST_ROWS = {"patients": 300_000, "images": 50_000, "outputs": 50_000, "decisions": 100_000, "fetches": 100_000}
"""The tables that hold names or IDs. Receipt waits while one is repacked, so a larger one is left to VACUUM."""


def repack(database: Database) -> bool:
    """Refills each table, which overwrites every page of it and of its indexes. False if one is too large."""
    if not database.is_sqlite:
        return True
    file = str(database.engine.url.database)
    with closing(sqlite3.connect(file, WRITE_WAIT_SECONDS, isolation_level=None)) as connection:
        for pragma in (*SQLITE_PRAGMAS, "foreign_keys = OFF", "temp_store = MEMORY"):
            connection.execute(f"PRAGMA {pragma}")
        sizes = {table: connection.execute(f"SELECT count(*) FROM {table}").fetchone()[0] for table in MOST_ROWS}
        small = [table for table, most in MOST_ROWS.items() if sizes[table] <= most]
        for table in small:
            connection.executescript(
                f"""BEGIN IMMEDIATE;
                CREATE TEMP TABLE kept AS SELECT * FROM {table};
                DELETE FROM {table};
                INSERT INTO {table} SELECT * FROM kept;
                DROP TABLE kept;
                COMMIT"""
            )
    return len(small) == len(MOST_ROWS)
