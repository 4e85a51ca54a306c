"""The rates of `fundusd analyze` and of the daemon on a device, and how far its results are from the CPU's."""

import argparse
import json
from collections import Counter
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from benchmarks.timing.meters import seconds, show, time_analyze
from benchmarks.timing.pictures import LARGE, SMALL, pictures, write_files
from benchmarks.timing.service import archive, warm_daemon

PARTS = ["throughput", "daemon", "agreement"]


def throughput(files: list[bytes], device: str, count: int, scratch: Path) -> None:
    """Two runs, so that start-up can be taken out. Both must be long enough to get every process."""
    few = count // 2
    short, long = (time_analyze(write_files(files, n, scratch / str(n)), "--device", device)[0] for n in (few, count))
    show(f"{count} photos, start-up included", count / long, "/s")
    show("further photos (the target is for an H100 and 16 cores)", (count - few) / (long - short), "/s", least=100)


def daemon(data: Path | None, device: str, count: int, scratch: Path) -> None:
    """Of eyes with two visits, each command from its start to the last verdict."""
    folder = archive(data, scratch, LARGE, count, 2)
    with warm_daemon(f'devices = ["{device}"]') as (_, child, _):
        process = psutil.Process(child.process.pid)
        for command in (("import", str(folder)), ("reprocess", "--all", "--force")):
            before = _processor_seconds(process)
            show(f"{command[0]} of {count}", count / seconds(partial(child.command, *command)), "/s", least=100)
            spent = (_processor_seconds(process) - before).most_common()
            print("  processor ms a photo:", ", ".join(f"{name} {1000 * each / count:.0f}" for name, each in spent))


def _processor_seconds(daemon: psutil.Process) -> Counter[str]:
    """By kind of worker."""
    spent = Counter(daemon=sum(daemon.cpu_times()[:2]))
    for worker in daemon.children(recursive=True):
        spent[worker.name().partition("-")[0]] += sum(worker.cpu_times()[:2])
    return spent


def agreement(files: list[bytes], device: str, scratch: Path) -> None:
    folder = write_files(files, len(files), scratch / "agreement")
    runs = (time_analyze(folder, "--device", name)[2].splitlines() for name in ("cpu", device))
    pairs = [(json.loads(a)["openness"], json.loads(b)["openness"]) for a, b in zip(*runs, strict=True)]
    differences = [abs(a["angle_deg"] - b["angle_deg"]) for a, b in pairs if a and b]
    show(f"largest difference from the CPU, over {len(differences)} photos", max(differences), "°", most=0.2)
    show("photos with an angle on one device only", sum(bool(a) != bool(b) for a, b in pairs), "", most=0)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "data", type=Path, nargs="?", help="the folder of the public sets; without it, one photo is used"
    )
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--count", type=int, default=4000, help="photos in the longer run")
    parser.add_argument("--only", choices=PARTS, action="append")
    arguments = parser.parse_args()
    large, parts = pictures(LARGE, arguments.data), arguments.only or PARTS
    with TemporaryDirectory() as scratch:
        if "throughput" in parts:
            throughput(large, arguments.device, arguments.count, Path(scratch))
        if "daemon" in parts:
            daemon(arguments.data, arguments.device, arguments.count // 2, Path(scratch))
        if "agreement" in parts:
            agreement(large + pictures(SMALL, arguments.data), arguments.device, Path(scratch))
