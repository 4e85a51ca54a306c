"""The long fuzz run: fails if damaged input makes a parser crash, raise the unforeseen, or pass its time or memory."""

import argparse
import shutil
import tempfile
from pathlib import Path

from tests.support.daemon import Daemon
from tests.support.fuzzing import PARSERS, fuzz, fuzz_listener

SHARES = {"intake": 10, "listener": 20}  # these wait for the disk, and get so many times fewer inputs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--inputs", type=int, default=10_000, help="for each parser")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", nargs="+", choices=[*PARSERS, "listener"], default=[*PARSERS, "listener"])
    options = parser.parse_args()
    folder = Path(tempfile.mkdtemp(prefix="fundusd-fuzz-"))  # after a failure it stays, with the input
    for name in options.only:
        count = options.inputs // SHARES.get(name, 1)
        if name == "listener":
            with Daemon(folder / name) as daemon:
                outcomes, slowest = fuzz_listener(daemon, options.seed, count), ""
        else:
            outcomes, seconds = fuzz(name, folder, options.seed, count)
            slowest = f"; the slowest took {seconds:.2f} s of CPU"
        print(f"{name}: {', '.join(f'{number} {what}' for what, number in outcomes.items())}{slowest}", flush=True)
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
