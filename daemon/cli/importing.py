"""`fundusd import`"""

import gc
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, BadParameter, Option

from daemon.cli.options import Config, DatabaseUrl, DataDir
from daemon.exceptions import Problem
from daemon.ingest.manifest.terms import Column, DateOrder

if TYPE_CHECKING:
    from rich.console import Console

    from daemon.ingest.importer import Importer
    from daemon.ingest.manifest.entries import Entry
    from daemon.settings import Settings


def import_archive(
    paths: Annotated[
        list[Path] | None, Argument(metavar="[PATH...]", help="Folders, DICOM files, or a DICOMDIR.")
    ] = None,
    manifest: Annotated[
        Path | None,
        Option(metavar="FILE", help="A CSV or workbook that lists plain pictures: file, patient ID, date and eye."),
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Check the manifest, and store nothing.")] = False,
    date_order: Annotated[
        DateOrder | None, Option(case_sensitive=False, help="How the manifest means a date such as 01/02/2024.")
    ] = None,
    columns: Annotated[
        list[str] | None,
        Option("--column", metavar="FIELD=HEADING", help="A column with an unusual heading. Repeatable."),
    ] = None,
    sheet: Annotated[str | None, Option(metavar="NAME", help="The workbook's sheet, where several fit.")] = None,
    issuer: Annotated[str | None, Option(help="The issuer of patient IDs, for files that name none.")] = None,
    send: Annotated[bool, Option("--send", help="Also send each image's report to the destinations.")] = False,
    wait: Annotated[bool, Option(help="Wait for the analysis, and do it here if no daemon is running.")] = True,
    data_dir: DataDir = None,
    database_url: DatabaseUrl = None,
    config: Config = None,
) -> None:
    """Load an archive of earlier images, or a cohort. Run it again to resume."""
    if bool(paths) == bool(manifest):
        raise BadParameter("Give either the folders and files of DICOM images, or --manifest.")
    if not manifest and (dry_run or date_order or columns or sheet):
        raise BadParameter("--dry-run, --date-order, --column and --sheet need --manifest.")
    named = dict(map(_named_column, columns or ()))

    from daemon.runtime.folder_lock import is_locked
    from daemon.settings import load_settings
    from daemon.workers.processes import start_server

    if missing := [path for path in (*(paths or ()), manifest) if path and not path.exists()]:
        raise Problem(f"There is no file or folder {missing[0]}")
    settings = load_settings(config, data_dir=data_dir, database_url=database_url, default_issuer=issuer)
    if send and not settings.destinations:
        raise Problem("--send needs destinations in the settings: give the daemon's file with --config")
    if wait and not (dry_run or settings.cluster or is_locked(settings.data_dir)):
        start_server()  # with no daemon at work, it loads the pipeline while the files are stored
    gc.disable()  # collecting among the imports takes a fifth of a second

    import warnings

    from rich.console import Console

    from daemon.cli.backlog import work_off
    from daemon.ingest.importer import Importer, ImportOutcome
    from daemon.runtime.database import open_database

    gc.freeze()
    gc.enable()
    warnings.simplefilter("ignore")  # pydicom's quote patient data
    console = Console(stderr=True)
    entries = _checked(console, manifest, named, sheet, date_order, settings, dry_run) if manifest else []
    if dry_run:
        return print("Every row is sound. Nothing was stored.")
    database = open_database(settings, create=True)
    importer = Importer(settings, database, send, partial(console.out, highlight=False))
    if paths:
        _take_files(console, importer, paths, settings.data_dir, send)
    else:
        with _progress(console) as track:
            for entry in track(entries, description="Storing"):
                importer.take_entry(entry)
    counts = importer.counts
    for outcome in filter(counts.get, ImportOutcome):
        print(f"{counts[outcome]:>9,} {outcome.value}", flush=True)
    if paths and not counts.keys() & {ImportOutcome.NEW, ImportOutcome.KNOWN, ImportOutcome.CORRECTED}:
        raise Problem("There is no retinal DICOM picture to import")
    if wait:
        work_off(settings, database)
    print(f"Images: {', '.join(f'{count:,} {what}' for what, count in sorted(importer.outcomes().items()))}.")
    if counts[ImportOutcome.UNREADABLE]:
        raise Problem(f"The import is incomplete: {counts[ImportOutcome.UNREADABLE]:,} could not be read")
    return None


def _take_files(console: Console, importer: Importer, paths: list[Path], data_dir: Path, send: bool) -> None:
    from daemon.ingest.folders import files_in

    with console.status("Listing files"):
        files = list(files_in(paths, data_dir, importer.unreadable))
    with _progress(console) as track:
        if send:  # oldest first, or a running daemon would report a visit before its baseline is stored
            times = {path: importer.taken_at(path) for path in track(files, description="Sorting")}
            files.sort(key=times.__getitem__)
        for path in track(files, description="Storing"):
            importer.take(path)


def _checked(
    console: Console,
    manifest: Path,
    named: dict[Column, str],
    sheet: str | None,
    order: DateOrder | None,
    settings: Settings,
    dry_run: bool,
) -> list[Entry]:
    from daemon.ingest.manifest.checking import check_manifest
    from daemon.ingest.manifest.stored import in_force
    from daemon.runtime.database import open_database

    database = None
    with suppress(Problem):  # there is none yet, and none is made for a bad manifest
        database = None if dry_run else open_database(settings)
    with _progress(console, transient=True) as track:
        entries, faults = check_manifest(
            manifest,
            named,
            sheet,
            order,
            settings.default_issuer or "",
            partial(track, description="Checking"),
            lambda uid: database and in_force(database, uid),
        )
    if lines := faults.lines():
        console.out("\n".join(lines), highlight=False)
        raise Problem("Nothing was stored: mend the manifest, and run this again")
    patients = {(entry.patient_id, entry.issuer) for entry in entries}
    print(
        f"The manifest lists {len(entries):,} pictures of {len(patients):,} patients,"
        f" taken from {entries[0].taken:%-d %B %Y} to {entries[-1].taken:%-d %B %Y}."
    )
    return entries


@contextmanager
def _progress(console: Console, transient: bool = False) -> Iterator[Callable[..., Iterable[Any]]]:
    from rich.progress import MofNCompleteColumn, Progress

    with Progress(*Progress.get_default_columns(), MofNCompleteColumn(), console=console, transient=transient) as bars:
        yield bars.track


def _named_column(words: str) -> tuple[Column, str]:
    field, _, heading = words.partition("=")
    if field not in list(Column) or not heading.strip():
        raise BadParameter(f"Write FIELD=HEADING, where FIELD is one of {', '.join(Column)}.", param_hint="--column")
    return Column(field), heading
