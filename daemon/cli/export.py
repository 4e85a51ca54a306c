"""`fundusd export`"""

import gc
import getpass
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

from daemon.cli.options import Config, DatabaseUrl, DataDir
from daemon.export.columns import Per


def export(
    file: Annotated[Path, Argument(metavar="FILE", dir_okay=False, help="NAME.csv or NAME.parquet.")],
    per: Annotated[Per, Option(help="What a row stands for: a visit is one eye in one study.")] = Per.IMAGE,
    pseudonymise: Annotated[
        bool, Option("--pseudonymise", "--pseudonymize", help="Keyed pseudonyms, shifted dates and no free text.")
    ] = False,
    key_file: Annotated[
        Path | None,
        Option(
            metavar="FILE", help="The pseudonyms' key, made if missing.", show_default="export-key in the data folder"
        ),
    ] = None,
    data_dir: DataDir = None,
    database_url: DatabaseUrl = None,
    config: Config = None,
) -> None:
    """Write every patient's measures as one table, with a data dictionary beside it."""
    if key_file and not pseudonymise:
        raise BadParameter("--key-file needs --pseudonymise.")

    from daemon.export import cohort
    from daemon.export.pseudonyms import KEY_FILE, Pseudonyms, read_key
    from daemon.runtime.database import open_database
    from daemon.runtime.folder import require_own_folder
    from daemon.settings import load_settings
    from db.cohort import unfinished

    settings = load_settings(config, data_dir=data_dir, database_url=database_url)
    database = open_database(settings)
    if pseudonymise and not key_file:
        require_own_folder(settings, database)  # another folder would quietly give other pseudonyms
    pseudonyms = Pseudonyms(read_key(key_file or settings.data_dir / KEY_FILE)) if pseudonymise else None
    with database.read() as session:
        if waiting := unfinished(session):
            print(f"{waiting:,} images or eyes are not worked out yet: see `fundusd status`.", file=sys.stderr)
    gc.set_threshold(100_000)  # rows hold no cycles, and come by the thousand
    counts = cohort.export(database, file, per, pseudonyms, getpass.getuser())
    print(f"{counts['rows']:,} rows are in {file}, and their dictionary in {cohort.dictionary_path(file)}.")
    for mark in filter(counts.get, cohort.MARKS):
        print(f"{counts[mark]:,} of them are marked {mark}, and so name no patient.")
