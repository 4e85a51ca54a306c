"""Prints what a pool's user is told when a process dies in mid-answer. A program, because a fault here hangs it."""

import os
import signal
import sys
from multiprocessing.connection import Connection

from daemon.cli.offline.network_process import process_pool
from daemon.workers.base import Allocation
from daemon.workers.local import LocalWorker


def die_while_answering():
    def send_half(connection, data):
        os.write(connection.fileno(), data[: len(data) // 2])
        os.kill(os.getpid(), signal.SIGKILL)

    Connection._send = send_half


def print_failure(call):
    try:
        call()
    except Exception as error:
        print(type(error).__name__)


def as_daemon():
    worker = LocalWorker("reports-1", Allocation(), int, "info")
    worker.prepare()
    print_failure(lambda: worker.run(die_while_answering, 3600))
    worker.prepare()
    print(worker.run(int, 3600))
    worker.close()


def as_analyze():
    with process_pool(3) as pool:
        print_failure(pool.submit(die_while_answering).result)


if __name__ == "__main__":
    {"daemon": as_daemon, "analyze": as_analyze}[sys.argv[1]]()
