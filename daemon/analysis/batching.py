"""Keeps an analyser fed: files are decoded while others are analysed."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import batched

from daemon.analysis.files import DecodedPhoto, PhotoAnalyser, analyse_prepared
from daemon.analysis.result import Analysis
from pipeline.terms import Options

CPU_GROUP, GPU_GROUP = 2, 8
GPU_LANES = 3
"""Groups under way at once, so that the GPU has one while the others are in their CPU stages."""


class BatchAnalyser:
    """Its threads last as long as it does, because torch keeps its plans for each thread."""

    def __init__(self, analyser: PhotoAnalyser, threads: int | None, on_gpu: bool) -> None:
        self._analyser = analyser
        self._size = GPU_GROUP if on_gpu else CPU_GROUP
        self._decoders = ThreadPoolExecutor(threads, "decode")
        self._lanes = ThreadPoolExecutor(GPU_LANES, "lane") if on_gpu else None

    def analyse[Item](
        self, items: Iterable[Item], prepare: Callable[[Item], DecodedPhoto | Analysis], options: Options
    ) -> Iterator[Analysis]:
        """One for each item, in order."""
        prepared = self._decoders.map(prepare, items, buffersize=2 * self._size)
        groups = batched(prepared, self._size, strict=False)
        work = partial(analyse_prepared, options=options, analyser=self._analyser)
        for analyses in self._lanes.map(work, groups, buffersize=GPU_LANES) if self._lanes else map(work, groups):
            yield from analyses
