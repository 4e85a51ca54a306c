"""Ties a database to the one data folder that holds its files."""

import secrets

from sqlalchemy import inspect, select, text
from sqlalchemy.orm import Session

from daemon.exceptions import Problem
from daemon.runtime.store import Store
from daemon.settings import Settings
from db.database import Database
from db.models.archive import DataFolder

TOKEN_FILE = "database-id"
_NEWEST = text("SELECT sha256 FROM images ORDER BY id DESC LIMIT 20")


def require_own_folder(settings: Settings, database: Database) -> None:
    """For whatever reads, writes or deletes stored files. Works on a schema of any age."""
    token = _token(settings)  # before the row, which `tie` writes first
    with database.read() as session:
        tables = inspect(session.connection()).get_table_names()
        own = session.scalar(select(DataFolder)) if DataFolder.__tablename__ in tables else None
        newest = session.scalars(_NEWEST).all() if "images" in tables else []
    if own and token == own.token:
        return
    # The token is missing where the data are older than the tie, or only the images were restored.
    if not (own and token) and any(Store(settings).image_path(each).exists() for each in newest):
        return
    if token and not newest and not own:
        raise foreign_folder(settings)
    if newest or (own and (token or own.path != _path(settings))):
        place = f", {own.path}" if own and own.path != _path(settings) else ""
        raise Problem(
            f"This database's images are not in {settings.data_dir}: run this with the daemon's data folder{place}"
        )


def is_tied(settings: Settings) -> bool:
    return _token(settings) is not None


def foreign_folder(settings: Settings) -> Problem:
    return Problem(f"{settings.data_dir} holds the images of another database: check --database-url or --config")


def tie(settings: Settings, database: Database) -> None:
    """After `require_own_folder`. The row comes first: without the file, the path still tells the folder."""
    with database.write() as session:
        token = _note_path(session, settings)
    if _token(settings) != token:
        store = Store(settings)
        store.prepare()
        spool = store.spool(f"{token}\n".encode(), by_daemon=False)
        try:
            spool.keep_as(settings.data_dir / TOKEN_FILE)
        finally:
            spool.discard()


def _note_path(session: Session, settings: Settings) -> str:
    own = session.scalar(select(DataFolder)) or DataFolder(token=secrets.token_hex(16))
    own.path = _path(settings)
    session.add(own)
    return own.token


def _path(settings: Settings) -> str:
    return str(settings.data_dir.resolve())


def _token(settings: Settings) -> str | None:
    try:
        return (settings.data_dir / TOKEN_FILE).read_text("latin-1").strip() or None
    except FileNotFoundError:
        return None
