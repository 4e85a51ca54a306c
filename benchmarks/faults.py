"""The long fault run: fails if an acknowledged image is lost, or any is reported twice.

The pipeline is the tests' stand-in, so that a restart takes seconds; everything around it is real.
"""

import argparse
import time
from contextlib import nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support.faults import FaultRun
from tests.support.postgres import Postgres


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=1000)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--sqlite", action="store_true", help="in place of PostgreSQL, so with no database restarts")
    options = parser.parse_args()
    started = time.monotonic()
    with TemporaryDirectory() as folder, nullcontext() if options.sqlite else Postgres() as postgres:
        run = FaultRun(Path(folder), options.seed, options.images, options.kills, postgres, every_fault=True)
        faults = run.run()
    for name, count in faults.most_common():
        print(f"{count:4} × {name.replace('_', ' ')}")
    repeats = sum(len(attempts) - 1 for attempts in run.pacs.offered.values())
    print(f"{run.acknowledged} images acknowledged in {time.monotonic() - started:.0f} s: none lost or reported twice.")
    print(f"{repeats} deliveries were repeated, each with the same bytes and UIDs.")


if __name__ == "__main__":
    main()
