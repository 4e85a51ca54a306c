"""`fundusd backup`, `restore` and `verify`"""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from daemon.cli.options import Config, DatabaseUrl, DataDir
from daemon.exceptions import Problem

if TYPE_CHECKING:
    from daemon.settings import Settings
    from db.database import Database

Folder = Annotated[Path, Argument(metavar="DIR", help="The backup's folder.")]


def backup(
    folder: Folder,
    reread: Annotated[bool, Option("--reread", help="Also check the files that are there already.")] = False,
    data_dir: DataDir = None,
    database_url: DatabaseUrl = None,
    config: Config = None,
) -> None:
    """Make DIR one whole copy of the data, or fail and leave its last copy. The daemon can keep running."""
    from daemon.runtime.backup import back_up
    from daemon.runtime.database import open_database
    from daemon.settings import load_settings

    os.umask(0o077)
    settings = load_settings(config, data_dir=data_dir, database_url=database_url)
    done = back_up(settings, open_database(settings), folder.absolute(), reread)
    for path in done.only_in_backup:
        print(f"Only the backup has a sound {path}: copy it back to the data folder.", file=sys.stderr)
    print(f"{folder} holds the database and {done.files:,} files: {done.copied:,} copied, {done.removed:,} removed.")


def restore(folder: Folder, data_dir: DataDir = None, database_url: DatabaseUrl = None, config: Config = None) -> None:
    """Fill an empty data folder and database from the backup in DIR, and verify them."""
    from daemon.runtime import backup
    from daemon.runtime.database import open_database
    from daemon.settings import load_settings

    os.umask(0o077)
    settings = load_settings(config, data_dir=data_dir, database_url=database_url)
    backup.restore(settings, folder)
    print(f"Restored to {settings.data_dir}.", flush=True)
    _verify(settings, open_database(settings, create=True), accept_loss=False)


def verify(
    accept_loss: Annotated[
        bool, Option("--accept-loss", help="Stop counting the files that are broken now against health and backups.")
    ] = False,
    data_dir: DataDir = None,
    database_url: DatabaseUrl = None,
    config: Config = None,
) -> None:
    """Read every stored file and row. Exits with 0 if all are sound, else with 1."""
    from daemon.runtime.database import open_database
    from daemon.settings import load_settings

    settings = load_settings(config, data_dir=data_dir, database_url=database_url)
    _verify(settings, open_database(settings), accept_loss)


def _verify(settings: Settings, database: Database, accept_loss: bool) -> None:
    import getpass
    from concurrent.futures import ThreadPoolExecutor

    from daemon.runtime.folder import require_own_folder
    from daemon.runtime.store import Store
    from daemon.runtime.verify import TABLES, pages, record, row_problems
    from db import audit, broken_files
    from db.terms import Action

    require_own_folder(settings, database)
    store, files, broken = Store(settings), 0, 0
    for problem in (rows := list(row_problems(database))):
        print(f"{problem}.")
    with ThreadPoolExecutor(4) as pool:
        for page in (page for owner in TABLES for page in pages(database, owner)):
            faults = pool.map(lambda file: file.fault(file.path(store)), page)
            for problem in record(database, store, dict(zip(page, faults, strict=True))):
                print(f"{problem}.", flush=True)
                broken += 1
            files += len(page)
    if accept_loss and broken:
        with database.write() as session:
            audit.record(session, getpass.getuser(), Action.ERASE, f"{broken_files.accept_loss(session)} files lost")
    elif broken:
        raise Problem(
            f"{broken:,} of {files:,} files are missing or damaged. Copy them from a backup, or have the images sent "
            "again; if they are gone for good, run this with --accept-loss"
        )
    if rows:
        raise Problem("The database is not sound: restore a backup")
    with database.read() as session:
        lost = broken_files.count(session, accepted=True)
    print(f"The database and {files - lost:,} files are sound." + f" {lost:,} were given up as lost." * bool(lost))
