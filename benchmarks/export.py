"""An export's time and memory, with a million results stored."""

import argparse
import os
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

from benchmarks.timing.archive import fill
from daemon.runtime.database import open_database
from daemon.settings import load_settings
from tests.support.postgres import Postgres

FORMS = ("image.csv", "image.parquet", "image.csv --pseudonymise", "visit.csv --per visit")


def make(folder: Path, database_url: str | None, results: int) -> None:
    with closing(open_database(load_settings(data_dir=folder, database_url=database_url), create=True)) as database:
        fill(database, results)


def measure(folder: Path, database_url: str | None) -> None:
    for form in FORMS:
        name, *options = form.split()
        options += ["--data-dir", str(folder), *(["--database-url", database_url] if database_url else [])]
        began = perf_counter()
        command = [sys.executable, "-m", "daemon", "export", str(folder / name), *options]
        child = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        _, status, used = os.wait4(child.pid, 0)
        assert status == 0 and child.stdout
        cost = (
            f"{perf_counter() - began:.0f} s, {used.ru_utime + used.ru_stime:.0f} s of CPU, {used.ru_maxrss >> 10} MiB"
        )
        print(f"{form}: {child.stdout.read().split()[0]} rows, {cost}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--results", type=int, default=1_000_000)
    parser.add_argument("--postgres", action="store_true", help="on a temporary PostgreSQL server, not SQLite")
    arguments = parser.parse_args()
    with TemporaryDirectory() as name, ExitStack() as stack:
        url = stack.enter_context(Postgres()).new_database() if arguments.postgres else None
        with ProcessPoolExecutor(1) as apart:  # a child's peak memory starts from its parent's
            apart.submit(make, Path(name), url, arguments.results).result()
        measure(Path(name), url)
