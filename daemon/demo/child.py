"""A real daemon, run as a child with settings of its own."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from daemon.demo.pacs import HOST
from daemon.exceptions import Problem
from daemon.settings.loading import PREFIX

_PATIENCE_SECONDS = 300
# Each simulated study is one photo, so there is none to wait for.
_SETTINGS = 'data_dir = "data"\nmin_free_mb = 50\nnightly = false\nstudy_quiet_seconds = 0\n'
COMMAND = (sys.executable, "-P", "-m", "daemon")


@dataclass(frozen=True)
class Child:
    process: subprocess.Popen[bytes]
    folder: Path
    port: int
    http_port: int

    def wait_for[Found](self, condition: Callable[[], Found | None], what: str) -> Found:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not (found := condition()):
            if self.process.poll() is not None or time.monotonic() > deadline:
                log = (self.folder / "log").read_text(errors="replace")
                raise Problem(f"The demo waited in vain for {what}. The daemon's log:\n{log}")
            time.sleep(0.02)
        return found

    def site_address(self) -> str:
        """It carries the token, and so signs a browser in."""
        token = (self.folder / "data" / "web-token").read_text().strip()
        return f"http://{HOST}:{self.http_port}/#token={token}"

    def command(self, *arguments: str) -> str:
        """What another fundusd command prints on the same data."""
        run = subprocess.run([*COMMAND, *arguments], env=_environment(self.folder), capture_output=True, text=True)
        if run.returncode:
            raise Problem(f"fundusd {arguments[0]} failed: {run.stderr}")
        return run.stdout


@contextmanager
def running_daemon(destination: str, settings: str = "") -> Iterator[Child]:
    """`settings` are further lines of TOML. Leaves nothing behind."""
    with TemporaryDirectory(prefix="fundusd-demo-") as name, Path(name, "log").open("wb") as log:
        folder = Path(name)
        (folder / "fundusd.toml").write_text(f"{_SETTINGS}{settings}")
        with socket.create_server((HOST, 0)) as first, socket.create_server((HOST, 0)) as second:
            port, http_port = first.getsockname()[1], second.getsockname()[1]
        serve = [*COMMAND, "serve", "--port", str(port), "--http-port", str(http_port), "--destination", destination]
        with subprocess.Popen(serve, stdout=log, stderr=log, env=_environment(folder)) as process:
            try:
                child = Child(process, folder, port, http_port)
                child.wait_for(lambda: _listens(port), "the daemon to start")
                yield child
            finally:
                process.terminate()


def _environment(folder: Path) -> dict[str, str]:
    """Without the site's own settings, or the simulated patient could reach its database or its PACS."""
    inherited = {name: value for name, value in os.environ.items() if not name.upper().startswith(PREFIX)}
    return inherited | {f"{PREFIX}CONFIG": str(folder / "fundusd.toml")}


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0
