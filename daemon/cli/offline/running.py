"""Spreads a list of files over the machine, and yields their results in order."""

import gc
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from functools import cache, partial
from itertools import batched
from pathlib import Path
from typing import Any

from daemon.analysis.batching import CPU_GROUP, GPU_GROUP, GPU_LANES, BatchAnalyser
from daemon.analysis.files import DecodedPhoto, prepare
from daemon.analysis.result import Analysis
from daemon.analysis.result_json import to_json
from daemon.cli.offline.inputs import read_file
from daemon.cli.offline.network_process import NetworkProcess, process_pool
from daemon.cli.offline.outputs import write_pictures
from daemon.exceptions import BadFile, Problem
from daemon.runtime.cores import usable_cores
from daemon.runtime.heap import keep_freed_memory
from daemon.workers.base import Allocation
from daemon.workers.devices import GPU_BYTES_A_WORKER
from pipeline.fingerprint import fingerprint
from pipeline.results import Result
from pipeline.terms import Options, Status

Line = dict[str, Any]

_FILES_WORTH_A_PROCESS, _FILES_WORTH_A_GPU_PROCESS = 4, 100


@dataclass(frozen=True)
class InputFile:
    file: Path
    stem: Path | None  # under which its pictures are written


def run_few(
    jobs: Sequence[InputFile], options: Options, device: str | None, networks: NetworkProcess
) -> Iterator[Line]:
    from pipeline.analyser import Analyser
    from pipeline.compiled import load_runtime

    cores = usable_cores()
    load_runtime()
    analyser = BatchAnalyser(Analyser(device, cores, networks), cores, on_gpu=False)
    fingerprint(options)
    networks.wait_until_loaded()
    _finish_loading()
    return _in_threads(jobs, options, analyser, cores)


def run(jobs: Sequence[InputFile], options: Options, device: str | None) -> Iterator[Line]:
    """Many files go to several processes, because part of the analysis holds Python's lock."""
    import torch

    from pipeline.networks.runner import choose_device

    try:
        chosen = choose_device(device)
    except ValueError as error:
        raise Problem(str(error)) from error
    cores = usable_cores()
    if chosen.type == "cpu":
        processes = min(cores, len(jobs) // _FILES_WORTH_A_PROCESS)
    else:
        room = torch.cuda.mem_get_info(chosen)[0] // GPU_BYTES_A_WORKER
        processes = min(cores // 2, room, len(jobs) // _FILES_WORTH_A_GPU_PROCESS)
    if processes > 1:
        return _in_processes(jobs, options, Allocation(str(chosen), cores // processes), processes)
    return _in_threads(jobs, options, _batch_analyser(Allocation(str(chosen), cores)), cores)


def _in_threads(jobs: Sequence[InputFile], options: Options, analyser: BatchAnalyser, threads: int) -> Iterator[Line]:
    """The last pictures are written while the next are analysed."""
    with ThreadPoolExecutor(threads) as writers:
        analysed = zip(jobs, analyser.analyse(jobs, _prepare, options), strict=True)
        try:
            yield from writers.map(partial(_finish, options), analysed, buffersize=threads)
        except (RuntimeError, MemoryError) as error:
            cause = str(error).partition("\n")[0] or type(error).__name__
            raise Problem(f"The device or the memory failed, so the rest were not analysed: {cause}") from None


def _in_processes(
    jobs: Sequence[InputFile], options: Options, allocation: Allocation, processes: int
) -> Iterator[Line]:
    import pipeline.analyser  # noqa: F401

    size = GPU_GROUP * GPU_LANES if allocation.on_gpu else CPU_GROUP
    batches = batched(jobs, size, strict=False)
    with process_pool(processes, can_fork=not allocation.on_gpu) as pool:
        try:
            for lines in pool.map(partial(_work, options, allocation), batches, buffersize=3 * processes):
                yield from lines
        except BrokenProcessPool as error:
            raise Problem("A worker process was killed, most likely for lack of memory.") from error


def _finish_loading() -> None:
    gc.freeze()
    gc.enable()
    keep_freed_memory()


def _work(options: Options, allocation: Allocation, jobs: Sequence[InputFile]) -> list[Line]:
    return list(_in_threads(jobs, options, _batch_analyser(allocation), allocation.threads or 1))


@cache
def _batch_analyser(allocation: Allocation) -> BatchAnalyser:
    from pipeline.analyser import Analyser

    _finish_loading()
    return BatchAnalyser(Analyser(allocation.device, allocation.threads), allocation.threads, allocation.on_gpu)


def _prepare(job: InputFile) -> DecodedPhoto | Analysis:
    try:
        return prepare(read_file(job.file), with_preview=job.stem is not None)
    except BadFile as error:
        return Analysis(Result(Status.FAILED, str(error)))


def _finish(options: Options, analysed: tuple[InputFile, Analysis]) -> Line:
    job, analysis = analysed
    overlay = job.stem and write_pictures(analysis, job.stem)
    return {
        "file": str(job.file),
        **to_json(analysis.result),
        "frame": analysis.frame,
        "overlay": overlay and str(overlay),
        "fingerprint": fingerprint(options),
    }
