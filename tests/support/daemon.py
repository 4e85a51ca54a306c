"""The daemon as a child process, on free ports."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path

import httpx
import psutil
from pynetdicom import AE, build_context, evt
from sqlalchemy import func, select

from daemon.runtime.database import open_database
from daemon.settings import load_settings
from db.models import EyeHistory, Run
from db.queues import tasks
from db.terms import Priority, State
from tests.support.pacs import no_delay
from tests.support.waiting import free_port, is_listening, wait_for

ROOT = Path(__file__).parents[2]


def fundusd(*arguments, env=None, timeout=300):
    """Runs a command to its end."""
    command = [sys.executable, "-m", "daemon", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, cwd=ROOT, env=env, timeout=timeout)


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {toml(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(toml, value))}]"
    return json.dumps(value, default=str)


class Daemon:
    """Keyword arguments are settings. `settings` and `env` may be changed between starts."""

    def __init__(self, folder, standin=True, env=None, **settings):
        folder.mkdir(parents=True, exist_ok=True)
        self.data_dir, self.config, self.log_file = folder / "data", folder / "fundusd.toml", folder / "daemon.log"
        defaults = {"data_dir": self.data_dir, "port": free_port(), "http_port": free_port(), "log_level": "debug"}
        self.settings = defaults | {"min_free_mb": 16, "nightly": False, "devices": ["cpu"], "workers": 1}
        self.settings |= {"study_quiet_seconds": 0} | settings
        self.port, self.url = self.settings["port"], f"http://127.0.0.1:{self.settings['http_port']}"
        self.env = env or {}
        self.process = None
        self._module = {True: ["tests.support.standin"], False: ["daemon", "serve"]}.get(standin, [standin])

    def __enter__(self):
        return self.start()

    def __exit__(self, kind, *_):
        self.stop()
        if "database" in vars(self):
            self.database.close()
        if kind:
            print(self.log)

    @property
    def environment(self):
        lines = [f"{key} = {toml(value)}\n" for key, value in self.settings.items() if value is not None]
        self.config.write_text("".join(lines))
        return os.environ | {"FUNDUSD_CONFIG": str(self.config)} | self.env

    def start(self):
        """Returns once it listens, which is before its workers are warm."""
        with self.log_file.open("a") as log:
            command = [sys.executable, "-m", *self._module]
            # In its own session, as a service is: its workers then do not give way to other tests.
            self.process = subprocess.Popen(
                command, stdout=log, stderr=log, cwd=ROOT, env=self.environment, start_new_session=True
            )
        self.wait_for(lambda: is_listening(self.port))
        return self

    def stop(self):
        """Its exit status."""
        self.process.terminate()
        try:
            return self.process.wait(60)
        finally:
            self.kill()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def workers(self, kinds=("analysis", "backlog", "comparison", "reports")):
        found = []
        for child in psutil.Process(self.process.pid).children(recursive=True):
            with suppress(psutil.Error):
                found += [child] if child.name().startswith(kinds) else []
        return found

    @property
    def log(self):
        return self.log_file.read_text()

    @cached_property
    def database(self):
        return open_database(load_settings(self.config))

    def cli(self, *arguments):
        """Runs a command with this daemon's settings."""
        return fundusd(*arguments, env=self.environment)

    def health(self):
        return httpx.get(f"{self.url}/healthz", timeout=60, trust_env=False)

    def failing(self):
        return {name for name, passes in self.health().json()["checks"].items() if not passes}

    def rows(self, query):
        with self.database.read() as session:
            return session.execute(query).all()

    def count(self, table, *conditions):
        return self.rows(select(func.count()).select_from(table).where(*conditions))[0][0]

    @contextmanager
    def associate(self, contexts, ae_title="CAMERA", handlers=(), **options):
        handlers = [(evt.EVT_CONN_OPEN, no_delay), *handlers]
        association = AE(ae_title).associate("127.0.0.1", self.port, contexts, evt_handlers=handlers, **options)
        try:
            yield association
        finally:
            association.release()

    def push(self, *datasets, **options):
        """Sends data sets, or one list of them, on one association. Each one's status; None where there was none."""
        datasets = datasets[0] if isinstance(datasets[0], list) else datasets
        kinds = {(each.SOPClassUID, each.file_meta.TransferSyntaxUID) for each in datasets}
        with self.associate([build_context(*kind) for kind in kinds], **options) as association:
            return [
                association.send_c_store(each).get("Status") if association.is_established else None
                for each in datasets
            ]

    def wait_for(self, condition, seconds=180):
        def check():
            assert self.process.poll() is None, f"The daemon has ended:\n{self.log}"
            return condition()

        return wait_for(check, seconds, condition)

    def wait_ready(self):
        """Whatever its destinations do."""
        self.wait_for(lambda: self.failing() <= {"delivery"})

    def wait_idle(self, seconds=180):
        """Until every task but the night's is done or set aside."""
        queries = {
            name: select(kind.id, kind.failures, kind.due_at, kind.error).where(kind.state == State.PENDING)
            for name, kind in tasks.KINDS.items()
        }
        queries["analysis"] = queries["analysis"].where(Run.priority < Priority.NIGHTLY)
        queries["comparison"] = select(EyeHistory.id).where(EyeHistory.outdated)

        def pending():
            with self.database.read() as session:
                return {name: row for name, each in queries.items() if (row := session.execute(each.limit(1)).first())}

        try:
            self.wait_for(lambda: not pending(), seconds)
        except AssertionError as error:
            error.add_note(f"The first that is pending, of each kind: {pending()}")
            raise
