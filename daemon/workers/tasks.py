"""The functions that run inside workers. They import what is heavy, so that the daemon need not."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import tzinfo
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from daemon.analysis.result import Analysis
from daemon.dicom.part10 import deflated
from daemon.reports.objects import EncodedObject, Order, ReportKind
from daemon.runtime.heap import keep_freed_memory
from daemon.runtime.store import DamagedFile, check, read_checked
from daemon.verdicts.lesions import CompareLesions
from daemon.verdicts.pairs import Compare
from daemon.workers.base import Allocation, Unavailable
from pipeline.comparison import compare
from pipeline.comparison.lesions import compare_lesions
from pipeline.fingerprint import DEFAULT_OPTIONS, fingerprint
from pipeline.results import Result
from pipeline.terms import Eye, Status

if TYPE_CHECKING:
    from daemon.analysis.batching import BatchAnalyser
    from daemon.analysis.files import DecodedPhoto, PhotoAnalyser


def load_analyser(allocation: Allocation) -> "PhotoAnalyser":
    from pipeline.analyser import Analyser

    keep_freed_memory()
    try:
        analyser = Analyser(allocation.device, allocation.threads)
    except ValueError as error:
        raise Unavailable(f"Wrong setting devices: {error}") from None
    analyser.warm_up()
    return analyser


@dataclass(frozen=True)
class Toolkit:
    """The pipeline, as the daemon sees it. It is sent to workers, so its parts are module-level functions."""

    fingerprint: Callable[[], str] = fingerprint
    load_analyser: Callable[[Allocation], "PhotoAnalyser"] = load_analyser
    compare: Compare = compare
    compare_lesions: CompareLesions = compare_lesions


@cache
def _batch_analyser(load: Callable[[Allocation], "PhotoAnalyser"], allocation: Allocation) -> "BatchAnalyser":
    from daemon.analysis.batching import BatchAnalyser

    return BatchAnalyser(load(allocation), allocation.threads, allocation.on_gpu)


@dataclass(frozen=True)
class StoredFile:
    path: Path
    data: bytes | None = None  # for a worker that cannot reach the path
    side: str | None = None  # under which it is filed: a person may have corrected the header's

    def prepare(self) -> "DecodedPhoto | Analysis":
        """Raises DamagedFile."""
        from daemon.analysis.files import prepare

        if self.data is not None:
            check(self.path, self.data)
        prepared = prepare(read_checked(self.path) if self.data is None else self.data)
        if self.side is None:
            return prepared
        if isinstance(prepared, Analysis):
            return replace(prepared, result=replace(prepared.result, eye=prepared.result.eye and Eye(self.side)))
        return replace(prepared, photo=replace(prepared.photo, eye=Eye(self.side)))


def analyse(
    toolkit: Toolkit, expected: str, allocation: Allocation, files: Sequence[StoredFile]
) -> list[Analysis | DamagedFile]:
    """With no files, it only checks the fingerprint and warms the analyser."""
    damaged: dict[Path, DamagedFile] = {}

    def prepare(file: StoredFile) -> "DecodedPhoto | Analysis":
        try:
            return file.prepare()
        except DamagedFile as error:  # the rest of the batch goes on
            damaged[file.path] = error
            return Analysis(Result(Status.FAILED))

    if (found := toolkit.fingerprint()) != expected:
        raise Unavailable(f"The worker's pipeline is {found} and the daemon's is {expected}: run one version on both")
    analyses = list(_batch_analyser(toolkit.load_analyser, allocation).analyse(files, prepare, DEFAULT_OPTIONS))
    return [damaged.get(file.path, analysis) for file, analysis in zip(files, analyses, strict=True)]


def warm_writer() -> None:
    from daemon.reports.build import warm_up

    warm_up()


def write_reports(order: Order, zone: tzinfo) -> list[EncodedObject]:
    from daemon.reports.build import build_objects

    return [_for_keeping(each) for each in build_objects(order, zone)]


def _for_keeping(report: EncodedObject) -> EncodedObject:
    """A Segmentation is megabytes of zeros. It is stored deflated, and sent as it was."""
    if report.kind is not ReportKind.SEGMENTATION:
        return report
    uids = report.reference.sop_class_uid, report.reference.sop_instance_uid
    return replace(report, data=deflated(report.data, *uids))
