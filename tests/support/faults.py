"""The seeded fault run: images are pushed while everything around them is broken, in an order drawn from a seed."""

import random
import socket
import threading
import time
from collections import Counter
from contextlib import suppress

import psutil
from pydicom import dcmread
from sqlalchemy import select

from db.models import Delivery, Image, Output, Run, StoredResult
from db.terms import State
from tests.support import expanding
from tests.support.daemon import Daemon
from tests.support.pacs import OUTPUT_CLASSES, Pacs
from tests.support.standin import photo
from tests.support.wire import ABORT, Wire, data_of

TIMEOUT = 5


class FaultRun:
    def __init__(self, folder, seed, images, kills, postgres=None, every_fault=False):
        self.random, self.postgres, self.pacs = random.Random(seed), postgres, Pacs()
        self.datasets = [
            photo(self.random.uniform(100, 140), f"{2000 + number % 25}-01-01", PatientID=f"P{number // 5}")
            for number in range(images)
        ]
        others = [self.pacs_down, self.pacs_slow, self.pacs_refuses, self.sender_stalls, self.sender_aborts]
        others += [self.database_restarts, self.database_is_read_only] if postgres else []
        if every_fault:  # the tests have a case of their own for each of these
            others += [self.device_fails, self.database_is_locked, self.pacs_hangs_on_a_class, self.connections_flood]
            others += [self.file_expands, self.backup_runs, self.disk_is_full]
        self.faults = [(self.kill_daemon, self.kill_worker)[number % 2] for number in range(kills)]
        self.faults += others * max(1, kills // 10)
        self.random.shuffle(self.faults)
        self.daemon = Daemon(
            folder,
            env={"STANDIN_SECONDS": "0.05", "STANDIN_BROKEN": str(folder / "broken")},
            destinations=[self.pacs.address],
            database_url=postgres and postgres.new_database(),
            network_timeout_seconds=TIMEOUT,
        )
        self.acknowledged = 0
        self._stalled, self._answers = [], []
        self._folder, self._hanging, self._refused_files = folder, None, 0
        self.pacs.answer = self._answer

    def _answer(self, event):
        if event.request.AffectedSOPClassUID == self._hanging:
            time.sleep(TIMEOUT + 1)
        return self._answers.pop()() if self._answers else 0

    def run(self):
        """How often each fault was made. Fails if anything acknowledged is lost, or anything is reported twice."""
        with self.pacs, self.daemon:
            for number, fault in enumerate(self.faults, 1):
                self._round(fault, len(self.datasets) * number // len(self.faults))
            for wire in self._stalled:
                wire.close()
            self.daemon.wait_idle(180 + len(self.datasets))
            self._check()
        return Counter(fault.__name__ for fault in self.faults)

    def _round(self, fault, until):
        """The fault comes during receipt, or a little later, during analysis, reporting or delivery."""
        self.daemon.wait_ready()
        sender = threading.Thread(target=self._send, args=(until,), daemon=True)
        sender.start()
        time.sleep(self.random.uniform(0, self.random.choice([0.05, 1.5])))
        fault()
        sender.join(180)
        assert self.acknowledged == until

    def _send(self, until):
        """As a camera does: an image is sent again until it gets Success, and never after."""
        while self.acknowledged < until:
            with suppress(OSError), Wire(self.daemon.port) as wire:
                for dataset in self.datasets[self.acknowledged : until]:
                    if not wire.accepted or wire.store(dataset.SOPInstanceUID, data_of(dataset)) != 0:
                        break
                    self.acknowledged += 1
            time.sleep(0.1)

    def kill_daemon(self):
        self.daemon.kill()
        self.daemon.start()

    def kill_worker(self):
        with suppress(psutil.NoSuchProcess):
            self.random.choice(self.daemon.wait_for(self.daemon.workers)).kill()

    def database_restarts(self):
        self.postgres.stop()
        time.sleep(0.5)
        self.postgres.start()

    def database_is_read_only(self):
        with self.postgres.read_only(self.daemon.settings["database_url"]):
            self.daemon.wait_for(lambda: "database" in self.daemon.failing())
            time.sleep(2)

    def database_is_locked(self):
        with self.daemon.database.write():
            self.daemon.wait_for(lambda: "database" in self.daemon.failing())
            time.sleep(3)

    def disk_is_full(self):
        """As the daemon meets it: no write to any file succeeds, be it an image's or SQLite's."""
        process = psutil.Process(self.daemon.process.pid)
        process.rlimit(psutil.RLIMIT_FSIZE, (0, psutil.RLIM_INFINITY))
        self.daemon.wait_for(lambda: "disk" in self.daemon.failing())
        time.sleep(3)
        for each in (process, *process.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                each.rlimit(psutil.RLIMIT_FSIZE, (psutil.RLIM_INFINITY,) * 2)

    def device_fails(self):
        (flag := self._folder / "broken").touch()
        time.sleep(5)
        flag.unlink()

    def pacs_hangs_on_a_class(self):
        self._hanging = self.random.choice(OUTPUT_CLASSES)
        time.sleep(TIMEOUT)
        self._hanging = None

    def connections_flood(self):
        """Silent ones, and then enough associations to take every place, each stalled inside a PDU."""
        self._stalled += [socket.create_connection(("127.0.0.1", self.daemon.port)) for _ in range(160)]
        for _ in range(32):
            with suppress(OSError):
                self._stalled.append(wire := Wire(self.daemon.port))
                wire.socket.sendall(b"\4")

    def file_expands(self):
        (path := self._folder / "expands.dcm").write_bytes(self.random.choice(list(expanding.FILES.values()))())
        self.daemon.wait_for(lambda: expanding.send(self.daemon.port, path) == 0)
        self._refused_files += 1

    def backup_runs(self):
        done = self.daemon.cli("backup", self._folder / "backup")
        assert done.returncode == 0, done.stderr

    def pacs_down(self):
        self.pacs.stop()
        time.sleep(1)
        self.pacs.start()

    def pacs_slow(self):
        """It stores the object, but answers too late."""
        self._answers.append(lambda: time.sleep(TIMEOUT + 1) or 0)

    def pacs_refuses(self):
        self._answers.append(lambda: 0xA700)

    def sender_stalls(self):
        wire = self.daemon.wait_for(lambda: (wire := Wire(self.daemon.port)).accepted and wire)  # after a flood
        self._stalled.append(wire)
        wire.begin("1.2.3", data_of(photo())[:1000])

    def sender_aborts(self):
        self.sender_stalls()
        self._stalled[-1].socket.sendall(ABORT)

    def _check(self):
        daemon, total = self.daemon, len(self.datasets)
        stored = dict(daemon.rows(select(Image.sop_instance_uid, Image.sha256)))
        assert daemon.count(StoredResult, StoredResult.status == "measured") == total
        counts = daemon.count(Image), daemon.count(StoredResult), daemon.count(Run, Run.state == State.DONE)
        assert counts == (total + self._refused_files,) * 3
        for dataset in self.datasets:
            sha256 = stored[dataset.SOPInstanceUID]
            assert dcmread(daemon.data_dir / f"images/{sha256[:2]}/{sha256}.dcm") == dataset
        reported = Counter((each.StudyInstanceUID, each.SOPClassUID) for each in self.pacs.stored.values())
        assert all(reported[each.StudyInstanceUID, kind] == 1 for each in self.datasets for kind in OUTPUT_CLASSES)
        assert all(len(set(attempts)) == 1 for attempts in self.pacs.offered.values())
        assert daemon.count(Delivery, Delivery.state == State.DONE) == len(self.pacs.offered) == daemon.count(Output)
        daemon.wait_for(lambda: not daemon.count(Output, Output.kind != "sr", ~Output.dropped))
        assert len(list((daemon.data_dir / "outputs").rglob("*.dcm"))) == daemon.count(Output, Output.kind == "sr")
        daemon.wait_for(lambda: daemon.health().is_success)
        assert daemon.cli("verify").returncode == 0
        daemon.wait_for(lambda: not list((daemon.data_dir / "incoming").iterdir()))
