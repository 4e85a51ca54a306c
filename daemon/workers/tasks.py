"""The functions that run inside workers. They import what is heavy, so that the daemon need not."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from daemon.comparing import register
from daemon.dicom.part10 import deflated
from daemon.fingerprint import OPTIONS, fingerprint
from daemon.heap import keep_freed_memory
from daemon.logs import describe, trace
from daemon.outcome import Analysis
from daemon.reports.records import Report, ReportKind
from daemon.workers.base import Seat, Unavailable, WorkFailed
from db.eyes import Compare

if TYPE_CHECKING:
    from daemon.analysis import PhotoAnalyser
    from daemon.feeding import Feeder

log = logging.getLogger(__name__)

T = TypeVar("T")


def load_analyser(seat: Seat) -> "PhotoAnalyser":
    from pipeline.analyser import Analyser

    keep_freed_memory()
    try:
        analyser = Analyser(seat.device, seat.threads)
    except ValueError as error:
        raise Unavailable(f"Wrong setting devices: {error}") from None
    analyser.warm_up()
    return analyser


@dataclass(frozen=True)
class Toolkit:
    """The pipeline, as the daemon sees it. It is sent to workers, so its parts are module-level functions."""

    fingerprint: Callable[[], str] = fingerprint
    load_analyser: Callable[[Seat], "PhotoAnalyser"] = load_analyser
    compare: Compare = register


@cache
def _feeder(load: Callable[[Seat], "PhotoAnalyser"], seat: Seat) -> "Feeder":
    from daemon.feeding import Feeder

    return Feeder(load(seat), seat.threads, seat.on_gpu)


def count_gpus() -> int:
    import torch

    return torch.cuda.device_count()


def analyse(toolkit: Toolkit, expected: str, seat: Seat, files: Sequence[Path | bytes]) -> list[Analysis]:
    """With no files, it only checks the fingerprint and warms the analyser."""
    from daemon.analysis import prepare

    if (found := toolkit.fingerprint()) != expected:
        raise Unavailable(f"The worker's pipeline is {found} and the daemon's is {expected}: run one version on both")
    feeder = _feeder(toolkit.load_analyser, seat)
    return list(feeder.analyse(files, lambda f: prepare(f.read_bytes() if isinstance(f, Path) else f), OPTIONS))


def warm_writer() -> None:
    from daemon.reports.build import warm_up

    warm_up()


def write_reports(source: Path, *arguments: Any) -> list[Report]:
    from daemon.dicom.header import without_pixels
    from daemon.reports.build import build_reports

    return [_for_keeping(report) for report in build_reports(without_pixels(source), *arguments)]


def _for_keeping(report: Report) -> Report:
    """A Segmentation is megabytes of zeros. It is stored deflated, and sent as it was."""
    if report.kind is not ReportKind.SEGMENTATION:
        return report
    uids = report.reference.sop_class_uid, report.reference.sop_instance_uid
    return replace(report, data=deflated(report.data, *uids))


def guarded(task: Callable[[], T]) -> T:
    """Lets no exception's message, which may quote a header, leave the worker."""
    try:
        return task()
    except Unavailable:
        raise
    except Exception as error:
        log.error("A worker's task failed\n%s", trace(error))
        raise WorkFailed(describe(error)) from None
