"""What the daemon itself spends on each 12-megapixel photo that it reprocesses through a Dask cluster over TLS.

The pipeline is real. Counted is the processor time that no cluster can take over, and which limits one of any size.
"""

import argparse
import time
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
from pydicom.uid import JPEGBaseline8Bit

from db.models import StoredResult
from db.queues import reprocessing
from db.terms import Priority
from tests.support.certificates import Authority
from tests.support.cluster import DaskCluster
from tests.support.daemon import Daemon
from tests.support.photos import photo_dataset, retina

VISITS = 5
NIGHT_SECONDS = 8 * 3600
IDLE_SECONDS = 10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=50)
    count = parser.parse_args().images
    photos = [
        photo_dataset(
            retina(3464),
            taken=datetime.fromisoformat(f"{2020 + number % VISITS}-01-01T09:00"),
            syntax=JPEGBaseline8Bit,
            PatientID=f"P{number // VISITS}",
        )
        for number in range(count)
    ]
    with TemporaryDirectory() as name, DaskCluster(Path(name, "dask"), Authority(Path(name, "tls"))) as cluster:
        scheduler = psutil.Process(cluster.add_scheduler().pid)
        cluster.add_worker(), cluster.add_worker()
        with Daemon(Path(name), standin=False, log_level="info", **cluster.settings) as daemon:
            daemon.push(photos)
            daemon.wait_idle(180 + 10 * count)
            processes = {"daemon": psutil.Process(daemon.process.pid), "scheduler": scheduler}
            processes |= {each.name(): each for each in daemon.workers("comparison")}
            idle, idle_seconds = _spent(processes, lambda: time.sleep(IDLE_SECONDS))
            reprocessing.queue(daemon.database, reprocessing.Selection(), Priority.BACKLOG)
            busy, seconds = _spent(processes, lambda: daemon.wait_idle(180 + 10 * count))
            assert daemon.count(StoredResult, StoredResult.status == "measured") == 2 * count
            memory = processes["daemon"].memory_info().rss
    print(f"{count} photos of {len(photos[0].PixelData) / 1e6:.1f} MB; the daemon holds {memory / 1e6:.0f} MB.\n")
    print("| Process | Processor ms an image | Images in 8 hours on one core |\n|---|---|---|")
    for role in processes:
        cost = (busy[role] - idle[role] * seconds / idle_seconds) / count  # timers tick however few images pass
        print(f"| {role} | {1000 * cost:.1f} | {round(NIGHT_SECONDS / max(cost, 1e-4), -4):,.0f} |")


def _spent(processes: dict[str, psutil.Process], wait: Callable[[], object]) -> tuple[dict[str, float], float]:
    """Each process's processor seconds during a wait, and its length."""
    before, started = {role: sum(each.cpu_times()[:2]) for role, each in processes.items()}, time.monotonic()
    wait()
    spent = {role: sum(each.cpu_times()[:2]) - before[role] for role, each in processes.items()}
    return spent, time.monotonic() - started


if __name__ == "__main__":
    main()
