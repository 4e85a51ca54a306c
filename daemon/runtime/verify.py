"""Checks the stored files against their rows, and the rows against each other."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import ColumnElement, exists, false, func, select, text
from sqlalchemy.orm import Session

from daemon.exceptions import BadFile
from daemon.runtime.store import Store, digest
from db import broken_files
from db.broken_files import Owner
from db.database import Database, widen_cache
from db.models import IS_CURRENT, Base, BrokenFile, Image, Output, Run, StoredResult

TABLES: dict[Owner, type[Image] | type[Output]] = {"image": Image, "output": Output}
PAGE = 200
DAMAGED = "is damaged"


@dataclass(frozen=True, slots=True)
class KeptFile:
    """A file that a row says is in the store."""

    owner: Owner
    row_id: int
    name: str
    sha256: str | None  # None for an output from before they had one

    def path(self, store: Store) -> Path:
        return store.image_path(self.name) if self.owner == "image" else store.output_path(self.name)

    def fault(self, path: Path, read: bool = True) -> str | None:
        """What is wrong with the file, or with a copy of it, at this path."""
        try:
            if not read:
                return None if path.stat().st_size else "is empty"
            return None if self._is_sound(path) else DAMAGED
        except FileNotFoundError:
            return "is missing"
        except OSError as error:
            return f"cannot be read ({error.strerror})"
        except BadFile:
            return DAMAGED

    def _is_sound(self, path: Path) -> bool:
        with path.open("rb") as file:
            if self.owner == "image":
                return digest(file) == self.sha256
            if self.sha256:
                return hashlib.file_digest(file, "sha256").hexdigest() == self.sha256
            return file.read(132).endswith(b"DICM")


def kept_files(
    session: Session, owner: Owner, *conditions: ColumnElement[bool], limit: int | None = None
) -> list[KeptFile]:
    """By id."""
    if owner == "image":
        query = select(Image.id, Image.sha256, Image.sha256).order_by(Image.id)
    else:
        query = select(Output.id, Output.file_name, Output.sha256).filter_by(dropped=False).order_by(Output.id)  # type: ignore[assignment]
    return [KeptFile(owner, *row) for row in session.execute(query.where(*conditions).limit(limit))]


def pages(database: Database, owner: Owner, after: int = 0) -> Iterator[list[KeptFile]]:
    """In short transactions: a long one would keep SQLite's log from being emptied."""
    while True:
        with database.read() as session:
            page = kept_files(session, owner, TABLES[owner].id > after, limit=PAGE)
        if not page:
            return
        yield page
        after = page[-1].row_id


def is_still_kept(session: Session, file: KeptFile) -> bool:
    return kept_files(session, file.owner, TABLES[file.owner].id == file.row_id) == [file]


def record(database: Database, store: Store, faults: dict[KeptFile, str | None], only_new: bool = False) -> list[str]:
    """Brings the record of broken files into line with what was found. Returns the problems not yet accepted."""
    with database.read() as session:
        marked = _marks(session, faults)
    if not marked and not any(faults.values()):
        return []
    problems = []
    with database.write() as session:  # an erasure deletes its files inside a transaction too
        for file, fault in faults.items():
            if fault and is_still_kept(session, file):
                problem = f"{file.path(store)} ({file.owner} {file.row_id}) {fault}"
                broken_files.mark(session, file.owner, file.row_id, problem)
                problems += [] if marked.get(file) or (only_new and file in marked) else [problem]
            elif file in marked:
                broken_files.clear(session, file.owner, file.row_id)
    return problems


def _marks(session: Session, files: Iterable[KeptFile]) -> dict[KeptFile, bool]:
    """Those that are marked as broken, and whether their loss is accepted."""
    found: dict[KeptFile, bool] = {}
    for owner, column in (("image", BrokenFile.image_id), ("output", BrokenFile.output_id)):
        by_id = {file.row_id: file for file in files if file.owner == owner}
        marks = session.execute(select(column, BrokenFile.accepted).where(column.in_(by_id)))
        found |= {by_id[row_id]: accepted for row_id, accepted in marks if row_id}
    return found


def row_problems(database: Database) -> Iterator[str]:
    with database.read() as session:
        widen_cache(session)
        if database.is_sqlite:
            damage = [line for line in session.scalars(text("PRAGMA integrity_check(10)")) if line != "ok"]
            yield from (f"The database file is damaged: {line}" for line in damage)
            for table in set(session.scalars(text("PRAGMA foreign_key_check"))):
                yield f"The table {table} has rows that belong to a row which is gone"
        else:  # PostgreSQL enforces its keys, and raises an error at a page that it cannot read
            for table in Base.metadata.tables:
                session.execute(text(f'SELECT sum(length(t::text)) FROM "{table}" t'))
        results = select(func.count()).where(StoredResult.image_id == Image.id, IS_CURRENT).scalar_subquery()
        is_queued = exists().where(Run.image_id == Image.id, Run.finished_at.is_(None))
        wanted = select(Image.id).where(Image.skip_reason.is_(None), Image.withdrawn == false())
        for image_id in session.scalars(wanted.where(results == 0, ~is_queued)):
            yield f"Image {image_id} has no result and is not queued"
