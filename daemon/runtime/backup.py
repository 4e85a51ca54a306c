"""One whole copy of the database and its files, laid out as a data folder; and the way back from it."""

import fcntl
import os
import shutil
import subprocess
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path

from sqlalchemy import URL, func, select, true
from sqlalchemy.orm import Session

from daemon.exceptions import Problem
from daemon.runtime.database import SQLITE_FILE, connect, database_url
from daemon.runtime.folder import TOKEN_FILE, require_own_folder
from daemon.runtime.folder_lock import FolderLock
from daemon.runtime.lock import deletion_lock
from daemon.runtime.store import Store, is_sound, sync_folder
from daemon.runtime.verify import TABLES, KeptFile, is_still_kept, kept_files
from daemon.settings import Settings
from db.database import Database
from db.models import BrokenFile

DUMP_FILE = "fundusd.dump"
UNFINISHED = ".part"
COPIERS = 8  # each waits for the disk
MOST_SNAPSHOTS = 3


@dataclass
class BackupSummary:
    files: int = 0
    copied: int = 0
    removed: int = 0
    only_in_backup: list[Path] = field(default_factory=list)  # sound there, but not in the data folder
    faults: dict[KeptFile, str] = field(default_factory=dict)  # sound in neither


def back_up(settings: Settings, database: Database, folder: Path, reread: bool = False) -> BackupSummary:
    """The database's copy takes its name last, when all its files are there. Until then the last backup stands."""
    require_own_folder(settings, database)
    _check_target(settings.data_dir, folder)
    source, target = Store(settings), Store(settings.model_copy(update={"data_dir": folder}))
    final = folder / (SQLITE_FILE if database.is_sqlite else DUMP_FILE)
    snapshot = _unfinished(final)
    folder.mkdir(mode=0o700, exist_ok=True)
    with ExitStack() as stack:
        if not (lock := FolderLock(folder)).acquire():
            raise Problem(f"Another backup or a daemon is using {folder}")
        stack.callback(lock.release)
        (deletions := deletion_lock(settings)).acquire(fcntl.LOCK_SH)
        stack.callback(deletions.release)
        stack.callback(snapshot.unlink, missing_ok=True)
        _copy_loose_files(settings.data_dir, folder, database.engine.url)
        target.make_folders()
        for _ in range(MOST_SNAPSHOTS):
            files = _take_snapshot(database, snapshot)
            summary = _copy_files(files, source, target, reread)
            with database.read() as session:  # else a patient was erased since the snapshot
                if all(is_still_kept(session, file) for file in summary.faults):
                    break
        if summary.faults:
            file, fault = next(iter(summary.faults.items()))
            raise Problem(
                f"No new backup was made: {file.path(source)} {fault}, one of {len(summary.faults):,} such. "
                "Run `fundusd verify`"
            )
        for suffix in ("-wal", "-shm"):  # left by a reader of the last backup
            Path(f"{final}{suffix}").unlink(missing_ok=True)
        _finish(snapshot, final)
        (folder / (DUMP_FILE if database.is_sqlite else SQLITE_FILE)).unlink(missing_ok=True)
        sync_folder(folder)
        wanted = {(file.owner, file.name) for file in files}
        for owner, top in (("image", target.images), ("output", target.outputs)):
            surplus = [path for path in top.glob("*/*") if (owner, path.name.removesuffix(".dcm")) not in wanted]
            target.remove(surplus)
            summary.removed += len(surplus)
    return summary


def restore(settings: Settings, folder: Path) -> None:
    """Into an empty database. The data folder must be empty too, or be what is left of this backup's own."""
    url, data_dir = database_url(settings), settings.data_dir
    is_sqlite = url.get_backend_name() == "sqlite"
    copy, other = (folder / name for name in ((SQLITE_FILE, DUMP_FILE) if is_sqlite else (DUMP_FILE, SQLITE_FILE)))
    if not copy.exists():
        hint = f", only one for {'PostgreSQL' if is_sqlite else 'SQLite'}: check --database-url" * other.exists()
        raise Problem(f"There is no finished backup in {folder}{hint}")
    if is_sqlite and Path(str(url.database)).exists():
        raise Problem(f"{url.database} exists: restore into an empty folder, or move that file away")
    if not is_sqlite:
        with closing(connect(url)) as database:
            if database.revision():
                raise Problem("The database is not empty: restore into a new one")
    if not _is_empty(data_dir) and not _is_same_archive(data_dir, folder):
        raise Problem(f"{data_dir} holds something else: restore into an empty folder")
    data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    _copy_loose_files(folder, data_dir, url)
    Store(settings).prepare()
    names = [path.relative_to(folder) for path in folder.glob("*/*/*.dcm")]
    names = [name for name in names if not is_sound(data_dir / name)]
    with ThreadPoolExecutor(COPIERS) as pool:
        list(pool.map(lambda name: _copy(folder / name, data_dir / name), names))
    for each in {(data_dir / name).parent for name in names}:
        sync_folder(each)
    if is_sqlite:
        for suffix in ("-wal", "-shm"):
            Path(f"{url.database}{suffix}").unlink(missing_ok=True)
        _copy(copy, Path(str(url.database)))
    else:
        _run_postgres("pg_restore", url, "--no-owner", "--no-privileges", "--single-transaction", str(copy))


def _check_target(data_dir: Path, folder: Path) -> None:
    """What the database does not name is deleted from the folder, so it must be no other archive's."""
    if not (data_dir / TOKEN_FILE).exists():
        raise Problem(f"{data_dir} has no file {TOKEN_FILE}: start `fundusd serve` once")
    if folder.resolve().is_relative_to(data_dir.resolve()) or (folder / "incoming").exists():
        raise Problem(f"{folder} is a data folder in use, or is inside one: choose another")
    if not folder.absolute().parent.is_dir():
        raise Problem(f"There is no folder {folder.parent}: is its disk mounted?")
    if not _is_empty(folder) and not _is_same_archive(data_dir, folder):
        raise Problem(f"{folder} is neither empty nor a backup of this data")


def _is_empty(folder: Path) -> bool:
    return not folder.exists() or {path.name for path in folder.iterdir()} <= {"lost+found", TOKEN_FILE + UNFINISHED}


def _is_same_archive(first: Path, second: Path) -> bool:
    tokens = first / TOKEN_FILE, second / TOKEN_FILE
    return all(token.exists() for token in tokens) and tokens[0].read_bytes() == tokens[1].read_bytes()


def _take_snapshot(database: Database, path: Path) -> list[KeptFile]:
    """Returns the files that it names."""
    path.write_bytes(b"")
    if database.is_sqlite:
        with database.engine.connect() as connection:
            connection.exec_driver_sql("VACUUM INTO ?", (str(path),))
        with closing(connect(database.engine.url.set(database=str(path)))) as copy, copy.read() as session:
            return _wanted(session)
    with database.read() as session:
        snapshot = session.scalar(select(func.pg_export_snapshot()))
        _run_postgres("pg_dump", database.engine.url, "--format=custom", f"--snapshot={snapshot}", f"--file={path}")
        return _wanted(session)


def _wanted(session: Session) -> list[KeptFile]:
    marks = session.scalars(select(BrokenFile).where(BrokenFile.accepted == true()))
    lost = {("image", mark.image_id) if mark.image_id else ("output", mark.output_id) for mark in marks}
    return [file for owner in TABLES for file in kept_files(session, owner) if (owner, file.row_id) not in lost]


def _copy_files(files: list[KeptFile], source: Store, target: Store, reread: bool) -> BackupSummary:
    summary = BackupSummary(len(files))

    def bring(file: KeptFile) -> Path | None:
        """The folder into which it was copied, if it had to be."""
        original, copy = file.path(source), file.path(target)
        if not reread and _is_up_to_date(copy, original):
            return None
        if not (file.fault(original, read=False) or file.fault(copy)):
            copy.touch()
            return None
        fault = file.fault(original, read=False) or _copy(original, copy, file.fault)
        if fault and file.fault(copy):
            summary.faults[file] = fault
        elif fault:
            summary.only_in_backup.append(copy)
        return None if fault else copy.parent

    folders: set[Path] = set()
    with ThreadPoolExecutor(COPIERS) as pool:
        for start in range(0, len(files), 1000):
            changed = list(filter(None, pool.map(bring, files[start : start + 1000])))
            summary.copied += len(changed)
            folders.update(changed)
        list(pool.map(sync_folder, folders))
    return summary


def _is_up_to_date(copy: Path, original: Path) -> bool:
    try:
        ours, theirs = copy.stat(), original.stat()
    except OSError:
        return False
    return ours.st_size == theirs.st_size and ours.st_mtime >= theirs.st_mtime


def _copy_loose_files(source: Path, target: Path, url: URL) -> None:
    """The tokens and keys beside the database. The one that names the archive goes first."""
    databases = SQLITE_FILE, DUMP_FILE, *([Path(str(url.database)).name] if url.get_backend_name() == "sqlite" else [])
    for path in sorted(source.iterdir(), key=lambda path: path.name != TOKEN_FILE):
        if path.is_file() and not path.name.startswith(databases) and path.suffix != UNFINISHED:
            _copy(path, target / path.name)


def _copy(source: Path, target: Path, check: Callable[[Path], str | None] = lambda _: None) -> str | None:
    """Leaves the target as it was if the check of the copy finds a fault, which it returns."""
    unfinished = _unfinished(target)
    try:
        shutil.copyfile(source, unfinished)
        if not (fault := check(unfinished)):
            _finish(unfinished, target)
        return fault
    finally:
        unfinished.unlink(missing_ok=True)


def _unfinished(path: Path) -> Path:
    return path.with_name(path.name + UNFINISHED)


def _finish(unfinished: Path, path: Path) -> None:
    with unfinished.open("rb") as file:
        os.fsync(file.fileno())
    unfinished.replace(path)


def _run_postgres(program: str, url: URL, *arguments: str) -> None:
    if shutil.which(program) is None:
        raise Problem(f"{program} is not installed: install PostgreSQL's client, in the server's version or later")
    # Other users can read a command's arguments, so the password goes in its environment.
    address = URL.create("postgresql", url.username, None, url.host, url.port, url.database, url.query)
    secret = url.password or url.query.get("password")
    command = [program, "--no-password", f"--dbname={address.difference_update_query(['password'])}", *arguments]
    environment = os.environ | ({"PGPASSWORD": str(secret)} if secret else {})
    done = subprocess.run(command, capture_output=True, text=True, env=environment, check=False)
    if done.returncode:
        raise Problem(f"{program} failed: {''.join(done.stderr.splitlines()[:1])}")
