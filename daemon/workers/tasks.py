"""The functions that run inside workers. They import what is heavy, so that the daemon need not."""

import logging
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from daemon.comparing import register
from daemon.logs import describe, trace
from daemon.outcome import Analysis
from daemon.reports.records import Report
from daemon.workers.base import Seat, Unavailable, WorkFailed
from db.eyes import Compare
from pipeline.fingerprint import fingerprint
from pipeline.terms import Options

if TYPE_CHECKING:
    from daemon.analysis import PhotoAnalyser

log = logging.getLogger(__name__)

T = TypeVar("T")
OPTIONS = Options()


def installed_fingerprint() -> str:
    return fingerprint(OPTIONS)


def load_analyser(seat: Seat) -> "PhotoAnalyser":
    from pipeline.analyser import Analyser

    try:
        analyser = Analyser(seat.device, seat.threads)
    except ValueError as error:
        raise Unavailable(f"Wrong setting devices: {error}") from None
    analyser.warm_up()
    return analyser


@dataclass(frozen=True)
class Toolkit:
    """The pipeline, as the daemon sees it. It is sent to workers, so its parts are module-level functions."""

    fingerprint: Callable[[], str] = installed_fingerprint
    load_analyser: Callable[[Seat], "PhotoAnalyser"] = load_analyser
    compare: Compare = register


@cache
def _analyser(load: Callable[[Seat], "PhotoAnalyser"], seat: Seat) -> "PhotoAnalyser":
    return load(seat)


def count_gpus() -> int:
    import torch

    return torch.cuda.device_count()


def analyse(toolkit: Toolkit, expected: str, seat: Seat, files: Sequence[Path | bytes]) -> list[Analysis]:
    """With no files, it only checks the fingerprint and warms the analyser."""
    from daemon.analysis import analyse_prepared, prepare

    if (found := toolkit.fingerprint()) != expected:
        raise Unavailable(f"The worker's pipeline is {found} and the daemon's is {expected}: run one version on both")
    analyser = _analyser(toolkit.load_analyser, seat)
    with ThreadPoolExecutor(seat.threads) as decoders:
        batch = list(decoders.map(lambda file: prepare(file.read_bytes() if isinstance(file, Path) else file), files))
    return analyse_prepared(batch, OPTIONS, analyser)


def warm_writer() -> None:
    from daemon.reports.build import warm_up

    warm_up()


def write_reports(source: Path, *arguments: Any) -> list[Report]:
    from daemon.dicom.header import without_pixels
    from daemon.reports.build import build_reports

    return build_reports(without_pixels(source), *arguments)


def guarded(task: Callable[[], T]) -> T:
    """Lets no exception's message, which may quote a header, leave the worker."""
    try:
        return task()
    except Unavailable:
        raise
    except Exception as error:
        log.error("A worker's task failed\n%s", trace(error))
        raise WorkFailed(describe(error)) from None
