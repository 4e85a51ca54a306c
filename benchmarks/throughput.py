"""How fast the daemon itself can reprocess: its workers answer at once, with what the pipeline gave for one photo."""

import argparse
import os
import pickle
import time
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import psutil

from daemon.workers.base import Allocation
from daemon.workers.tasks import Toolkit
from db.models import StoredResult
from db.queues import reprocessing
from db.terms import Priority
from pipeline.photo import Photo
from pipeline.results import Result
from pipeline.terms import Options
from tests.support.daemon import Daemon
from tests.support.pacs import Pacs
from tests.support.photos import photo_dataset, retina

VISITS, VIEWS = 3, 2
ANSWERS = "THROUGHPUT_ANSWERS"


@cache
def _answers() -> Any:
    return pickle.loads(Path(os.environ[ANSWERS]).read_bytes())


class InstantAnalyser:
    def __init__(self, allocation: Allocation) -> None:
        self._result: Result = _answers()["result"]
        # The files are tiny, so that decoding them takes no time, but the daemon must store a real photo's preview.
        patch("daemon.analysis.files.preview", lambda _: bytes(bytearray(_answers()["preview"]))).start()

    def analyse(self, photos: Sequence[Photo], options: Options) -> list[Result]:
        return [
            replace(self._result, eye=photo.eye, signature=bytes(bytearray(self._result.signature or b"")))
            for photo in photos
        ]


def instant_pair(*_: object) -> Any:
    return _answers()["pair"]


def instant_lesions(*_: object) -> None:
    return None


def _real_answers() -> dict[str, object]:
    from daemon.analysis.decoding.files import preview
    from pipeline.analyser import Analyser
    from pipeline.comparison import compare

    [result] = Analyser("cpu").analyse([Photo(retina(), (1411, 1411))], Options())
    assert result.signature
    return {"result": result, "pair": compare(result.signature, result.signature), "preview": preview(retina())}


def _photos(count: int) -> list[Any]:
    made = []
    for number in range(count):
        patient, visit = divmod(number // (2 * VIEWS), VISITS)
        taken, study = datetime.fromisoformat(f"{2020 + visit}-01-01T09:00"), f"1.2.{patient + 1}.{visit + 1}"
        side = "LR"[number // VIEWS % 2]
        made.append(
            photo_dataset(
                retina(64), taken=taken, PatientID=f"P{patient}", StudyInstanceUID=study, ImageLaterality=side
            )
        )
    return made


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=600)
    parser.add_argument("--reports", action="store_true", help="with a destination, so that reports are reconsidered")
    arguments = parser.parse_args()
    count = arguments.images
    with TemporaryDirectory() as name, Pacs() as pacs:
        (answers := Path(name, "answers")).write_bytes(pickle.dumps(_real_answers()))
        settings = {"log_level": "info", "batch_size": 32, "destinations": [pacs.address] * arguments.reports}
        with Daemon(Path(name), standin="benchmarks.throughput", env={ANSWERS: str(answers)}, **settings) as daemon:
            daemon.push(_photos(count))
            daemon.wait_idle(180 + 2 * count)
            processes = [psutil.Process(daemon.process.pid), *daemon.workers()]
            names = [each.name() for each in processes[1:]]
            before, began = [sum(each.cpu_times()[:2]) for each in processes], time.monotonic()
            reprocessing.queue(daemon.database, reprocessing.Selection(), Priority.BACKLOG)
            daemon.wait_idle(180 + count)
            seconds = time.monotonic() - began
            own, *workers = (sum(each.cpu_times()[:2]) - was for each, was in zip(processes, before, strict=True))
            assert daemon.count(StoredResult, StoredResult.status == "measured") == 2 * count
    print(f"{count / seconds:.0f} images a second. Processor ms an image:")
    for name, spent in zip(["daemon", *names], [own, *workers], strict=True):
        print(f"  {name:14} {1000 * spent / count:.1f}")


if __name__ == "__main__" and ANSWERS in os.environ:
    from benchmarks import throughput as own  # under its own name, by which workers can import it
    from daemon.service import serve
    from daemon.settings import load_settings

    serve(
        load_settings(),
        Toolkit(
            load_analyser=own.InstantAnalyser, compare=own.instant_pair, compare_lesions=own.instant_lesions, modules=()
        ),
    )
elif __name__ == "__main__":
    main()
