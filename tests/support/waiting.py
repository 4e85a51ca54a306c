"""Waiting on conditions, and ports to listen on."""

import random
import socket
import time


def wait_for(condition, seconds=120, what=None):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"Gave up after {seconds} s waiting for {what or condition}")
        time.sleep(0.05)
    return value


def free_port():
    """From below the range that outgoing connections draw on, so it stays free while its server restarts."""
    while True:
        port = random.SystemRandom().randrange(15000, 32000)
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
        return port


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
