"""A patient's trend and every page, with a million results stored; and receipt while people browse."""

import argparse
import itertools
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter

import httpx
from sqlalchemy import func, select

from benchmarks.receipt import push, write_files
from benchmarks.timing.archive import CLINIC_RESULTS, LONGEST_HISTORY, copy_of, fill
from benchmarks.timing.meters import seconds, show
from daemon.cli.lookup import find_patient
from daemon.runtime.database import open_database
from daemon.settings import load_settings
from daemon.trends.trend import read_trend
from db.models import Image, Patient, StoredResult
from tests.support.daemon import Daemon
from tests.support.photos import photo_file, retina
from tests.support.postgres import Postgres
from tests.support.site import add_user

REPEATS = 21
ROUNDS, IMAGES = 5, 200
PAUSES = {"nobody browsing": None, "a page every 0.2 s": 0.2, "one client without pause": 0}
PAGES = (
    "/",
    "/?concern=suspected&offset=10000",
    "/?concern=misfiled",
    "/?concern=retake",
    "/?since=2025-01-01",
    "/worklist/{item}/next?concern=narrowed",
    "/patients",
    "/patients?q=H{patient:08}",
    "/patients?q=muller+ba",
    "/patients?q=vi",
    "/patients?q=m",
    "/patients?q=ma+ko+1950",
    "/patients/{patient}",
    "/patients/{patient}/trend.csv",
    "/images/{image}",
    "/images/{image}/photo.jpg",
    "/images/{image}/photo.jpg?small=1",
    "/agreement",
    "/operations",
    "/api/patients?q=ma",
    "/api/patients/{patient}",
    "/api/patients/{patient}/trend",
    "/api/images/{image}",
    "/api/worklist",
    "/metrics",
)


def longest_histories(results: int) -> Iterator[int]:
    """Row ids, another each time, so that no request finds its patient in a cache."""
    copies = results // CLINIC_RESULTS - 1
    return (copy_of(1, number * 37 % copies, copies) for number in itertools.count())


def trends(daemon: Daemon, patients: Iterator[int]) -> None:
    def read() -> None:
        with daemon.database.read() as session:
            trend = read_trend(session, find_patient(session, f"H{next(patients):08}", None))
        assert len(trend.eyes["L"].visits) == LONGEST_HISTORY

    show(f"trend of {LONGEST_HISTORY} visits of both eyes, in the database", 1000 * seconds(read, REPEATS), "ms", 20)
    command = seconds(lambda: daemon.cli("trend", f"H{next(patients):08}").check_returncode(), 7)
    show("the same as a command", command, "s", 0.7)


def get(client: httpx.Client, page: str, patients: Iterator[int]) -> float:
    """Milliseconds."""
    patient = next(patients)
    began = perf_counter()
    answer = client.get(page.format(patient=patient, image=1 + patient % LONGEST_HISTORY, item=patient))
    assert answer.status_code in (200, 303), page
    return 1000 * (perf_counter() - began)


def pages(client: httpx.Client, patients: Iterator[int]) -> None:
    for page in PAGES:
        times = [get(client, page, patients) for _ in range(REPEATS)]
        show(f"{page.replace(':08', '')} (slowest {max(times):.0f})", median(times), "ms", 100)


def decisions(client: httpx.Client) -> None:
    """With the eye's verdict worked out again."""
    items = iter(client.get("/api/worklist", params={"limit": REPEATS + 1}).json()["items"])
    confirm = seconds(lambda: client.post(f"/api/worklist/{next(items)['id']}/confirm").raise_for_status(), REPEATS)
    show("confirming an item", 1000 * confirm, "ms", 100)


def receipt(daemon: Daemon, client: httpx.Client, patients: Iterator[int], folder: Path) -> None:
    """With analysis paused, so that nothing hides the cost of browsing."""

    def browse(pause: float | None, done: threading.Event) -> list[float]:
        times = []
        while pause is not None and not done.wait(pause):
            times.append(get(client, next(tour), patients))
        return times

    tour = itertools.cycle(PAGES)
    rates: dict[str, list[float]] = {name: [] for name in PAUSES}
    waits: dict[str, list[float]] = {name: [] for name in PAUSES}
    for worker in daemon.workers():
        worker.suspend()
    with ThreadPoolExecutor() as threads:
        for _, (name, pause) in itertools.product(range(ROUNDS), PAUSES.items()):
            files = write_files(folder, [photo_file(retina(590), PatientID=f"N{n // 4}") for n in range(IMAGES)])
            browsing = threads.submit(browse, pause, done := threading.Event())
            try:
                rates[name].append(push(daemon.port, files))
            finally:
                done.set()
            waits[name] += browsing.result()
    for name, measured in rates.items():
        share = median(measured) / median(next(iter(rates.values())))
        note = f" ({share:.0%}; pages {median(waits[name]):.0f} ms)" if waits[name] else ""
        show(f"receipt, {name}{note}", median(measured), "/s")


def measure(folder: Path, database_url: str | None, results: int) -> None:
    with closing(open_database(load_settings(data_dir=folder / "data", database_url=database_url), True)) as database:
        with database.read() as session:
            is_empty = session.scalar(select(Image.id).limit(1)) is None
        if is_empty:
            fill(database, results)
        with database.read() as session:
            stored, people = (session.scalar(select(func.count(each.id))) for each in (StoredResult, Patient))
    print(f"{'PostgreSQL' if database_url else 'SQLite'}: {stored:,} results of {people:,} patients", flush=True)
    patients = longest_histories(results)
    with (
        Daemon(folder, database_url=database_url, log_level="warning") as daemon,
        httpx.Client(base_url=daemon.url, timeout=60, trust_env=False) as client,
    ):
        client.headers.update(add_user(daemon.database, "benchmark", "reviewer"))
        daemon.wait_for(lambda: daemon.failing() <= {"files"})  # `fill` writes none
        daemon.wait_idle()
        trends(daemon, patients)
        pages(client, patients)
        decisions(client)
        receipt(daemon, client, patients, folder / "in")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--results", type=int, default=1_000_000)
    parser.add_argument("--postgres", action="store_true", help="on a temporary PostgreSQL server, not SQLite")
    options = parser.parse_args()
    with TemporaryDirectory() as folder, ExitStack() as stack:
        url = stack.enter_context(Postgres()).new_database() if options.postgres else None
        measure(Path(folder), url, options.results)


if __name__ == "__main__":
    main()
