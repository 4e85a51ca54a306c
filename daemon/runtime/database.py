"""Opens the database that the settings name."""

from pathlib import Path

from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

import migrations
from daemon.exceptions import Problem
from daemon.runtime import folder
from daemon.runtime.lock import is_running
from daemon.settings import Settings
from db import wal
from db.database import Database

SQLITE_FILE = "fundusd.sqlite"


def open_database(settings: Settings, create: bool = False) -> Database:
    """With `create`, makes the data folder or checks that it is the database's own, and upgrades the schema."""
    url = database_url(settings)
    place = url.set(query={}) if settings.database_url else settings.data_dir
    absent = f"No fundusd data in {place}: check --data-dir or --config"
    if url.get_backend_name() == "sqlite":
        file = Path(str(url.database))
        if not file.exists():
            if not create:
                raise Problem(absent)
            if folder.is_tied(settings):
                raise folder.foreign_folder(settings)
            settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
            file.touch(mode=0o600)
    database = connect(url)
    revision, known = database.revision(), migrations.revisions()
    wal.finish(database)
    if revision == known[-1] and not create:
        return database
    if revision and revision not in known:
        raise Problem(f"The database was written by a newer fundusd (schema {revision}): upgrade, or restore a backup")
    if not create:
        raise Problem("The database needs upgrading: start `fundusd serve` first" if revision else absent)
    folder.require_own_folder(settings, database)
    settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    if revision != known[-1]:
        if revision and is_running(settings, database):
            raise Problem("An older fundusd is running on this data: stop it before the database is upgraded")
        with database.write() as session:
            migrations.upgrade(session.connection(), settings.data_dir)
    folder.tie(settings, database)
    return database


def connect(url: URL) -> Database:
    try:
        return Database(url.render_as_string(hide_password=False))
    except ModuleNotFoundError:
        raise Problem("PostgreSQL needs its driver: pip install 'fundusd[postgres]'") from None


def database_url(settings: Settings) -> URL:
    try:
        url = make_url(settings.database_url.get_secret_value() if settings.database_url else "sqlite://")
    except ArgumentError, ValueError:
        raise Problem("Wrong setting database_url: write postgresql://USER:PASSWORD@HOST/DATABASE") from None
    if url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() != "sqlite":
        raise Problem("Wrong setting database_url: only PostgreSQL and SQLite are supported")
    return url.set(database=str(settings.data_dir / (url.database or SQLITE_FILE)))
