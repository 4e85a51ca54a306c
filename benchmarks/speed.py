"""Times every feature, and prints each figure beside its target. The targets are for two quiet cores."""

import argparse
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.timing.meters import Setting, yardstick
from benchmarks.timing.methods import methods
from benchmarks.timing.offline import analyze
from benchmarks.timing.service import daemon

OWN_PARTS = {"analyze": analyze, "methods": methods, "daemon": daemon}
OTHER_BENCHMARKS = {"receipt": ["--soak", "0"], "cluster": [], "history": []}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "data", type=Path, nargs="?", help="the folder of the public sets; without it, one photo is used"
    )
    parser.add_argument("--only", choices=[*OWN_PARTS, *OTHER_BENCHMARKS], action="append")
    parser.add_argument("--count", type=int, default=15, help="the usual number of files; ten times it is timed too")
    arguments = parser.parse_args()

    u = yardstick(repeats=min(arguments.count, 5))
    print(f"U = {u:.3f} s; {os.cpu_count()} cores")
    for name in arguments.only or [*OWN_PARTS, *OTHER_BENCHMARKS]:
        print(f"\n{name}", flush=True)
        if name in OWN_PARTS:
            with TemporaryDirectory() as scratch:
                OWN_PARTS[name](Setting(arguments.data, arguments.count, Path(scratch), u))
        else:
            subprocess.run([sys.executable, "-m", f"benchmarks.{name}", *OTHER_BENCHMARKS[name]], check=True)
