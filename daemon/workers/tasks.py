"""What an analysis worker does, on any machine. It imports what is heavy, so that the daemon need not."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from daemon.analysis.result import Analysis
from daemon.analysis.rows import pack
from daemon.runtime.heap import keep_freed_memory
from daemon.runtime.store import DamagedFile, check, read_checked
from daemon.verdicts.lesions import CompareLesions
from daemon.verdicts.pairs import Compare
from daemon.workers.base import Allocation, Unavailable
from daemon.workers.processes import PIPELINE_MODULES
from db.queues.runs import NewResult
from pipeline.comparison import compare
from pipeline.comparison.lesions import compare_lesions
from pipeline.fingerprint import DEFAULT_OPTIONS, fingerprint
from pipeline.results import Result
from pipeline.terms import Eye, Status

if TYPE_CHECKING:
    from daemon.analysis.batching import BatchAnalyser
    from daemon.analysis.files import DecodedPhoto, PhotoAnalyser


def load_analyser(allocation: Allocation) -> PhotoAnalyser:
    from pipeline.analyser import Analyser

    keep_freed_memory()
    try:
        analyser = Analyser(allocation.device, allocation.threads)
    except ValueError as error:
        raise Unavailable(f"Wrong setting devices: {error}") from None
    if not allocation.for_backlog:
        analyser.warm_up()
    return analyser


@dataclass(frozen=True)
class Toolkit:
    """The pipeline, as the daemon sees it. It is sent to workers, so its parts are module-level functions."""

    fingerprint: Callable[[], str] = fingerprint
    load_analyser: Callable[[Allocation], PhotoAnalyser] = load_analyser
    compare: Compare = compare
    compare_lesions: CompareLesions = compare_lesions
    modules: tuple[str, ...] = PIPELINE_MODULES  # slow to import


@cache
def _batch_analyser(load: Callable[[Allocation], PhotoAnalyser], allocation: Allocation) -> BatchAnalyser:
    from daemon.analysis.batching import BatchAnalyser

    return BatchAnalyser(load(allocation), allocation.threads, allocation.on_gpu)


@dataclass(frozen=True)
class StoredFile:
    path: Path
    data: bytes | None = None  # for a worker that cannot reach the path
    side: str | None = None  # under which it is filed: a person may have corrected the header's
    earlier: Result | None = None  # see `Photo`

    @property
    def source(self) -> str:
        return f"{self.path.name} {self.side}"

    def prepare(self) -> DecodedPhoto | Analysis:
        """Raises DamagedFile."""
        from daemon.analysis.files import prepare

        if self.data is not None:
            check(self.path, self.data)
        prepared = prepare(read_checked(self.path) if self.data is None else self.data)
        if self.earlier and not isinstance(prepared, Analysis):
            prepared = replace(prepared, photo=replace(prepared.photo, earlier=self.earlier))
        if self.side is None:
            return prepared
        if isinstance(prepared, Analysis):
            return replace(prepared, result=replace(prepared.result, eye=prepared.result.eye and Eye(self.side)))
        return replace(prepared, photo=replace(prepared.photo, eye=Eye(self.side)))


@dataclass(frozen=True)
class PackedAnalysis:
    rows: NewResult
    seconds: Mapping[str, float]  # by stage; empty if the networks were not used


def analyse(
    toolkit: Toolkit, expected: str, allocation: Allocation, files: Sequence[StoredFile]
) -> list[PackedAnalysis | DamagedFile]:
    """With no files, it only checks the fingerprint and warms the analyser."""
    damaged: dict[Path, DamagedFile] = {}

    def prepare(file: StoredFile) -> DecodedPhoto | Analysis:
        try:
            return file.prepare()
        except DamagedFile as error:  # the rest of the batch goes on
            damaged[file.path] = error
            return Analysis(Result(Status.FAILED))

    if (found := toolkit.fingerprint()) != expected:
        raise Unavailable(f"The worker's pipeline is {found} and the daemon's is {expected}: run one version on both")
    analyses = _batch_analyser(toolkit.load_analyser, allocation).analyse(files, prepare, DEFAULT_OPTIONS)
    packed = [
        PackedAnalysis(pack(each, expected, file.source), each.result.seconds)
        for file, each in zip(files, analyses, strict=True)
    ]
    return [damaged.get(file.path, each) for file, each in zip(files, packed, strict=True)]
