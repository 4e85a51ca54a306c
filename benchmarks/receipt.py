"""Durable receipt of 1 MB photos from DCMTK's storescu, against Orthanc in the same run; then the listener's memory."""

import argparse
import os
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import psutil

from db.models import Image
from tests.support.daemon import Daemon
from tests.support.orthanc import Orthanc
from tests.support.pacs import Pacs
from tests.support.photos import encode, photo_file, retina
from tests.support.programs import require
from tests.support.standin import photo

ROUNDS = 3
SENDERS = 20


def write_files(folder: Path, files: Sequence[bytes]) -> list[Path]:
    folder.mkdir(exist_ok=True)
    paths = [folder / f"{number}.dcm" for number in range(len(files))]
    for path, file in zip(paths, files, strict=True):
        path.write_bytes(file)
    os.sync()
    return paths


def push(port: int, paths: Sequence[Path], senders: int = 1) -> float:
    """Images a second."""
    command, environment = [require("storescu"), "-xy", "127.0.0.1", str(port)], os.environ | {"TCP_NODELAY": "1"}
    started = time.perf_counter()
    running = [subprocess.Popen([*command, *paths[first::senders]], env=environment) for first in range(senders)]
    if any([process.wait() for process in running]):  # noqa: C419, every one is waited for
        raise SystemExit("storescu failed")
    return len(paths) / (time.perf_counter() - started)


def rates(folder: Path, count: int) -> None:
    measured: dict[str, list[float]] = {"Orthanc": [], "fundusd, analysing": [], "fundusd, workers paused": []}
    with Orthanc(folder / "orthanc") as orthanc, Daemon(folder, standin=False, log_level="info") as daemon:
        daemon.wait_ready()
        for _ in range(ROUNDS):
            for name, results in measured.items():
                for worker in daemon.workers():
                    worker.resume() if name.endswith("analysing") else worker.suspend()
                files = [photo_file(retina(590), PatientID=f"P{number // 4}") for number in range(count)]
                results.append(
                    push(orthanc.port if name == "Orthanc" else daemon.port, write_files(folder / "in", files))
                )
        assert daemon.count(Image) == 2 * ROUNDS * count
        listener = psutil.Process(daemon.process.pid).memory_info().rss
    print(f"| Receiver | Images a second, median of {ROUNDS} | × Orthanc |\n|---|---|---|")
    for name, results in measured.items():
        print(f"| {name} | {median(results):.0f} | {median(results) / median(measured['Orthanc']):.1f} |")
    print(f"\nThe listener's resident memory: {listener / 1e6:.0f} MB\n")


def memory(folder: Path, count: int) -> None:
    """With the stand-in pipeline, so that every image also goes through recording, comparison and delivery."""
    print(f"| Images, from {SENDERS} senders at once | The listener's resident memory, MB |\n|---|---|")
    with Pacs() as pacs, Daemon(folder, log_level="warning", destinations=[pacs.address], outputs=["sr"]) as daemon:
        pacs.answer = lambda event: 0xB000  # accepted, and not kept
        step = count // 5
        for done in range(step, count + 1, step):
            files = [encode(photo(PatientID=f"P{done}-{number // 4}")) for number in range(step)]
            push(daemon.port, write_files(folder / "in", files), SENDERS)
            daemon.wait_idle(180 + step)
            print(f"| {done} | {psutil.Process(daemon.process.pid).memory_info().rss / 1e6:.0f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=300, help="in each timed round; 0 skips the timing")
    parser.add_argument("--soak", type=int, default=10_000, help="images for the memory run; 0 skips it")
    options = parser.parse_args()
    with TemporaryDirectory() as folder:
        if options.images:
            rates(Path(folder, "rates"), options.images)
        if options.soak:
            memory(Path(folder, "memory"), options.soak)


if __name__ == "__main__":
    main()
