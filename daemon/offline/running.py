"""Spreads a list of files over the machine, and yields their results in order."""

import multiprocessing
import os
import signal
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

import cv2

from daemon.analysis import PhotoAnalyser, Waiting, analyse_prepared, prepare
from daemon.errors import BadFile
from daemon.offline.inputs import read_file
from daemon.offline.outputs import write_pictures
from daemon.outcome import Analysis
from daemon.problem import Problem
from daemon.result_json import to_json
from pipeline.fingerprint import fingerprint
from pipeline.results import Result
from pipeline.terms import Options, Status

Line = dict[str, Any]
_In = TypeVar("_In")
_Out = TypeVar("_Out")

_CPU_BATCH, _GPU_BATCH = 2, 16
_FILES_WORTH_A_PROCESS = 4


@dataclass(frozen=True)
class Job:
    file: Path
    stem: Path | None  # under which its pictures are written


def run(jobs: Sequence[Job], options: Options, device: str | None) -> Iterator[Line]:
    """On the CPU, many files go to a process on each core: much of the analysis can use only one."""
    import torch

    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    on_cpu = device == "cpu" or (device is None and not torch.cuda.is_available())
    processes = min(cores, len(jobs) // _FILES_WORTH_A_PROCESS)
    if on_cpu and processes > 1:
        return _in_processes(jobs, options, processes, cores // processes)
    return _in_threads(jobs, options, _analyser(device, cores), cores, _CPU_BATCH if on_cpu else _GPU_BATCH)


def _in_threads(
    jobs: Sequence[Job], options: Options, analyser: PhotoAnalyser, threads: int, size: int
) -> Iterator[Line]:
    """Threads decode the next batch and write the last one while this one is analysed."""
    with ThreadPoolExecutor(threads) as pool:
        prepared = _ahead(pool, _prepare, iter(jobs), 2 * size)
        batches = iter(lambda: list(islice(prepared, size)), [])
        analyses = (each for batch in batches for each in analyse_prepared(batch, options, analyser))
        yield from _ahead(pool, lambda pair: _finish(pair[0], pair[1], options), zip(jobs, analyses, strict=True), size)


def _in_processes(jobs: Sequence[Job], options: Options, processes: int, threads: int) -> Iterator[Line]:
    # A fork inherits the imports, which take seconds. It is safe because no thread has started yet.
    import pipeline.analyser  # noqa: F401

    context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    batches = (jobs[start : start + _CPU_BATCH] for start in range(0, len(jobs), _CPU_BATCH))
    with ProcessPoolExecutor(processes, context, _start_process, (threads,)) as pool:
        try:
            for lines in _ahead(pool, partial(_work, options, threads), batches, 3 * processes):
                yield from lines
        except BrokenProcessPool as error:
            raise Problem("A worker process was killed, most likely for lack of memory.") from error


def _start_process(threads: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends the run
    cv2.setNumThreads(threads)


def _work(options: Options, threads: int, jobs: Sequence[Job]) -> list[Line]:
    analyses = analyse_prepared([_prepare(job) for job in jobs], options, _analyser("cpu", threads))
    return [_finish(job, analysis, options) for job, analysis in zip(jobs, analyses, strict=True)]


@cache
def _analyser(device: str | None, threads: int) -> PhotoAnalyser:
    from pipeline.analyser import Analyser

    try:
        return Analyser(device, threads)
    except ValueError as error:
        raise Problem(str(error)) from error


def _prepare(job: Job) -> Waiting | Analysis:
    try:
        return prepare(read_file(job.file), with_preview=job.stem is not None)
    except BadFile as error:
        return Analysis(Result(Status.FAILED, str(error)))


def _finish(job: Job, analysis: Analysis, options: Options) -> Line:
    overlay = job.stem and write_pictures(analysis, job.stem)
    return {
        "file": str(job.file),
        **to_json(analysis.result),
        "frame": analysis.frame,
        "overlay": overlay and str(overlay),
        "fingerprint": fingerprint(options),
    }


def _ahead(pool: Executor, work: Callable[[_In], _Out], items: Iterator[_In], most: int) -> Iterator[_Out]:
    """Like `pool.map`, but never more than `most` ahead, so that memory does not grow with the list."""
    started: deque[Future[_Out]] = deque()
    try:
        for item in items:
            started.append(pool.submit(work, item))
            while started and (len(started) > most or started[0].done()):
                yield started.popleft().result()
        while started:
            yield started.popleft().result()
    finally:
        for future in started:
            future.cancel()
