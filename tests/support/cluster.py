"""A Dask scheduler and workers as child processes, on loopback."""

import os
import subprocess
import sys

from tests.support.daemon import ROOT
from tests.support.waiting import free_port, is_listening, wait_for


class DaskCluster:
    """With an `Authority`, every connection is TLS. `settings` are the daemon's, for this cluster."""

    def __init__(self, folder, authority=None):
        folder.mkdir(parents=True, exist_ok=True)
        self._folder, self._port, self._processes, self._tls = folder, free_port(), [], []
        self.settings = {"cluster": f"{'tls' if authority else 'tcp'}://127.0.0.1:{self._port}"}
        if authority:
            certificate, key = authority.issue("cluster")
            self._tls = ["--tls-ca-file", authority.certificate, "--tls-cert", certificate, "--tls-key", key]
            self._tls += ["--protocol", "tls"]
            self.settings |= {
                "cluster_certificate": certificate,
                "cluster_key": key,
                "cluster_ca": authority.certificate,
            }

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self._processes:
            process.kill()
            process.wait()

    def add_scheduler(self):
        process = self._start("dask_scheduler", ["--port", str(self._port)], {})
        wait_for(lambda: is_listening(self._port))
        return process

    def add_worker(self, *options, **environment):
        options = [self.settings["cluster"], "--nthreads", "1", "--no-nanny", *options]
        return self._start("dask_worker", [*options, "--local-directory", self._folder], environment)

    def _start(self, module, options, environment):
        command = [sys.executable, "-m", f"distributed.cli.{module}", *options, *self._tls, "--host", "127.0.0.1"]
        command += ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        with (self._folder / f"{module}.log").open("a") as log:
            process = subprocess.Popen(command, stdout=log, stderr=log, cwd=ROOT, env=os.environ | environment)
        self._processes.append(process)
        return process
