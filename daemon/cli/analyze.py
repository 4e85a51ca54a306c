"""`fundusd analyze`."""

import gc
import json
import os
import sys
from collections import Counter
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Exit, Option

from daemon.exceptions import Problem
from pipeline.terms import GrowthRule, Method, Options, Status

_FEW_FILES = 7


def analyze(
    paths: Annotated[list[Path], Argument(metavar="PATH...", help="DICOM, JPEG, PNG or TIFF files, or folders.")],
    as_json: Annotated[bool, Option("--json", help="Print one line of JSON for each image.")] = False,
    as_csv: Annotated[bool, Option("--csv", help="Print CSV, with a row for each image.")] = False,
    out: Annotated[Path | None, Option(metavar="DIR", file_okay=False, help="Write overlays and masks here.")] = None,
    device: Annotated[
        str | None, Option(metavar="D", help="cpu, cuda or cuda:N.", show_default="cuda where there is one")
    ] = None,
    method: Annotated[Method, Option(help="Run one paper's method, as published.")] = Method.DEFAULT,
    seeds: Annotated[
        list[str] | None, Option("--seed", metavar="X,Y", help="With region-growing: grow from here. Repeatable.")
    ] = None,
    growth_rule: Annotated[
        GrowthRule | None, Option(help="With region-growing: when a pixel joins.", show_default="deviation")
    ] = None,
) -> None:
    """Analyse files, with no daemon or database. Exits with 1 if a file could not be read."""
    if (seeds or growth_rule) and method is not Method.REGION_GROWING:
        raise BadParameter("--seed and --growth-rule need --method region-growing.")
    if as_json and as_csv:
        raise BadParameter("Choose --json or --csv.")
    options = Options(method, tuple(map(_point, seeds or ())), growth_rule or GrowthRule.DEVIATION, out is not None)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads spin on the cores that the networks need
    gc.disable()  # until the analyser is loaded: collecting among its imports takes a fifth of a second

    from daemon.cli.offline.network_process import NetworkProcess
    from daemon.runtime.cores import usable_cores

    is_few = len(paths) <= _FEW_FILES and all(path.is_file() for path in paths)
    networks = NetworkProcess(device, usable_cores()) if is_few else None

    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    from daemon.cli.offline.inputs import find_files
    from daemon.cli.offline.outputs import output_stems
    from daemon.cli.offline.running import InputFile, run, run_few
    from daemon.cli.offline.spreadsheet import Spreadsheet
    from daemon.cli.offline.table import Table
    from daemon.measures import DISCLAIMER

    files = find_files(paths)
    if not files:
        raise Problem("No DICOM, JPEG, PNG or TIFF files were found.")
    if out:
        out.mkdir(parents=True, exist_ok=True)
    stems = output_stems(files, out) if out else [None] * len(files)
    jobs = [InputFile(*each) for each in zip(files, stems, strict=True)]
    lines = run_few(jobs, options, device, networks) if networks else run(jobs, options, device)

    table = Spreadsheet() if as_csv else Table(files)
    console, tally = Console(stderr=True, soft_wrap=True), Counter[Status]()
    if not as_json:
        print(table.heading())
    with Progress(
        *Progress.get_default_columns(),
        MofNCompleteColumn(),
        console=console,
        auto_refresh=False,  # a refreshing thread would not survive the fork of the workers
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
        disable=len(files) == 1 or not console.is_terminal,
    ) as progress:
        task = progress.add_task("Analysing", total=len(files))
        for line in lines:
            print(json.dumps(line) if as_json else table.row(line), flush=True)
            tally[line["status"]] += 1
            progress.update(task, advance=1, refresh=True)
    counts = ", ".join(f"{tally[status]} {status}" for status in Status if tally[status])
    print(f"{counts}. {DISCLAIMER}", file=sys.stderr)
    raise Exit(1 if tally[Status.FAILED] else 0)


def _point(words: str) -> tuple[int, int]:
    x, _, y = (part.strip() for part in words.partition(","))
    if not (x.isdecimal() and y.isdecimal()):
        raise BadParameter(f"{words!r} is not X,Y in whole pixels, such as 320,240.", param_hint="--seed")
    return int(x), int(y)
