"""Starts workers' processes. They are forked from one server, so that what they need is imported once and shared."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from functools import partial
from multiprocessing import connection, forkserver
from multiprocessing.process import BaseProcess
from pathlib import Path

PIPELINE_MODULES = ("pipeline.analyser", "pipeline.networks.runner")
_MODULES = (
    "daemon.workers.fork_server",
    "daemon.workers.local_tasks",
    "daemon.analysis.batching",
    "pipeline.comparison.change",
)


def start_server(modules: Sequence[str] = PIPELINE_MODULES) -> None:
    """Returns at once, and does nothing if it runs. The sooner it is called, the sooner the workers are warm."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads spin on the cores that the networks need
    # The server would otherwise look for modules in the current folder, and not where this process does.
    os.environ.update(PYTHONSAFEPATH="1", PYTHONPATH=os.pathsep.join(sys.path))
    forkserver.set_forkserver_preload([*_MODULES, *modules])
    with suppress(OSError):
        forkserver.ensure_running()


def start_process(name: str, log_level: str, niceness: int) -> ProcessPoolExecutor:
    """A pool of one."""
    settle_in = partial(_settle_in, name, log_level, niceness)
    try:
        return start_pool(1, "forkserver", settle_in)
    except OSError, EOFError:  # the server needs a socket in the folder for temporary files
        return start_pool(1, "spawn", settle_in)


def start_pool(size: int, method: str, initializer: Callable[[], object]) -> ProcessPoolExecutor:
    """It breaks whenever a process dies. A plain pool waits for ever for the rest of an answer that was cut short,
    because the pipe stays open here and in the other processes."""
    pool = ProcessPoolExecutor(size, multiprocessing.get_context(method), initializer)
    pool._launch_processes()  # type: ignore[attr-defined]
    pool._result_queue._writer.close()  # type: ignore[attr-defined]
    if size > 1:
        threading.Thread(target=_end_together, args=[processes_of(pool)], daemon=True).start()
    pool.submit(int)
    return pool


def processes_of(pool: ProcessPoolExecutor) -> list[BaseProcess]:
    # The executor does not tell whether they live, and its own `kill_workers` does not wait for their end.
    return list((pool._processes or {}).values())


def kill(processes: Iterable[BaseProcess]) -> None:
    for process in processes:
        with suppress(ValueError):  # closed already
            process.kill()


def _end_together(processes: Sequence[BaseProcess]) -> None:
    connection.wait([process.sentinel for process in processes])
    kill(processes)


def ignore_stop_signals() -> None:
    """They are sent to the whole group, and the daemon decides when workers end."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)


def _settle_in(name: str, log_level: str, niceness: int) -> None:
    from daemon.runtime.logs import start_logging

    gc.freeze()  # or each collection would copy the server's pages
    gc.enable()
    start_logging(log_level)
    os.nice(niceness)  # receipt and the web page come first
    ignore_stop_signals()
    with suppress(OSError):
        Path("/proc/self/comm").write_text(name)  # for ps and top
    end_with_parent()


def end_with_parent() -> None:
    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
