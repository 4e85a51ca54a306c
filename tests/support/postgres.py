"""A PostgreSQL server of the tests' own, on loopback."""

import itertools
import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psycopg
import pytest

from tests.support.waiting import free_port


class Postgres:
    def __init__(self):
        found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
        if not found:
            pytest.skip("needs PostgreSQL's initdb (Debian: postgresql)")
        self.programs = Path(found).resolve().parent
        self.port = free_port()
        self._server = f"postgresql://fundusd@127.0.0.1:{self.port}"
        self._user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
        self._numbers = itertools.count(1)

    def __enter__(self):
        self._folder = Path(tempfile.mkdtemp(prefix="fundusd-postgres-"))
        if self._user:
            shutil.chown(self._folder, self._user)
        self._run("initdb", "--no-sync", "--auth=trust", "--username=fundusd", "--encoding=UTF8", "--locale=C")
        self.start()
        return self

    def __exit__(self, *_):
        try:
            self.stop()
        finally:
            shutil.rmtree(self._folder)

    def start(self):
        options = f"-p {self.port} -c listen_addresses=127.0.0.1 -c unix_socket_directories= -c fsync=off"
        self._run("pg_ctl", "start", "--wait", "--log", self._folder / "log", "-o", options)

    def stop(self):
        """As in a crash: connections are cut, and the next start recovers."""
        self._run("pg_ctl", "stop", "--wait", "--mode=immediate")

    def new_database(self):
        """Its URL."""
        name = f"test{next(self._numbers)}"
        self._execute(f"CREATE DATABASE {name}")
        return f"{self._server}/{name}"

    def drop_database(self, url):
        self._execute(f"DROP DATABASE {url.rpartition('/')[2]} (FORCE)")

    @contextmanager
    def read_only(self, url):
        """As a standby is, to which a failover has left the connections pointing."""
        name = url.rpartition("/")[2]
        self._execute(f"ALTER DATABASE {name} SET default_transaction_read_only = on")
        self._execute(f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{name}'")
        try:
            yield
        finally:
            self._execute(f"ALTER DATABASE {name} RESET default_transaction_read_only")

    def _execute(self, statement):
        with psycopg.connect(f"{self._server}/postgres", autocommit=True) as connection:
            connection.execute(statement)

    def _run(self, program, *arguments):
        command = [self.programs / program, "--pgdata", self._folder / "data", *arguments]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, user=self._user, cwd=self._folder)
