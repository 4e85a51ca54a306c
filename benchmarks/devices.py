"""The rate of `fundusd analyze` on a device, and how far its angles are from the CPU's."""

import argparse
import json
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.timing.meters import show, time_analyze
from benchmarks.timing.pictures import LARGE, SMALL, pictures, write_files


def throughput(files: list[bytes], device: str, count: int, scratch: Path) -> None:
    """Two runs, so that start-up can be taken out. Both must be long enough to get every process."""
    few = count // 2
    short, long = (time_analyze(write_files(files, n, scratch / str(n)), "--device", device)[0] for n in (few, count))
    show(f"{count} photos, start-up included", count / long, "/s")
    show("further photos (the target is for an H100 and 16 cores)", (count - few) / (long - short), "/s", least=100)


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
    parser.add_argument("--only", choices=["throughput", "agreement"])
    arguments = parser.parse_args()
    large = pictures(LARGE, arguments.data)
    with TemporaryDirectory() as scratch:
        if arguments.only != "agreement":
            throughput(large, arguments.device, arguments.count, Path(scratch))
        if arguments.only != "throughput":
            agreement(large + pictures(SMALL, arguments.data), arguments.device, Path(scratch))
