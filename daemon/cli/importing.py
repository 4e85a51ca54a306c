"""`fundusd import`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from daemon.cli.options import Config, DatabaseUrl, DataDir
from daemon.exceptions import Problem


def import_archive(
    paths: Annotated[list[Path], Argument(metavar="PATH...", help="Folders, DICOM files, or a DICOMDIR.")],
    issuer: Annotated[str | None, Option(help="The issuer of patient IDs, for files that name none.")] = None,
    send: Annotated[bool, Option("--send", help="Also send each image's report to the destinations.")] = False,
    wait: Annotated[bool, Option(help="Wait for the analysis, and do it here if no daemon is running.")] = True,
    data_dir: DataDir = None,
    database_url: DatabaseUrl = None,
    config: Config = None,
) -> None:
    """Load an archive of earlier images. Run it again to resume."""
    import warnings
    from functools import partial

    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    from daemon.cli.backlog import work_off
    from daemon.ingest.folders import files_in
    from daemon.ingest.importer import Importer, ImportOutcome
    from daemon.runtime.database import open_database
    from daemon.settings import load_settings

    if missing := [path for path in paths if not path.exists()]:
        raise Problem(f"There is no file or folder {missing[0]}")
    settings = load_settings(config, data_dir=data_dir, database_url=database_url, default_issuer=issuer)
    if send and not settings.destinations:
        raise Problem("--send needs destinations in the settings: give the daemon's file with --config")
    warnings.simplefilter("ignore")  # pydicom's quote patient data
    database, console = open_database(settings, create=True), Console(stderr=True)
    importer = Importer(settings, database, send, partial(console.out, highlight=False))
    with console.status("Listing files"):
        files = list(files_in(paths, settings.data_dir, importer.unreadable))
    with Progress(*Progress.get_default_columns(), MofNCompleteColumn(), console=console) as progress:
        if send:  # oldest first, or a running daemon would report a visit before its baseline is stored
            times = {path: importer.taken_at(path) for path in progress.track(files, description="Sorting")}
            files.sort(key=times.__getitem__)
        for path in progress.track(files, description="Storing"):
            importer.take(path)
    counts = importer.counts
    for outcome in filter(counts.get, ImportOutcome):
        print(f"{counts[outcome]:>9,} {outcome.value}", flush=True)
    if not counts[ImportOutcome.NEW] + counts[ImportOutcome.KNOWN]:
        raise Problem("There is no retinal DICOM picture to import")
    if wait:
        work_off(settings, database)
    print(f"Images: {', '.join(f'{count:,} {what}' for what, count in sorted(importer.outcomes().items()))}.")
    if counts[ImportOutcome.UNREADABLE]:
        raise Problem(f"The import is incomplete: {counts[ImportOutcome.UNREADABLE]:,} could not be read")
