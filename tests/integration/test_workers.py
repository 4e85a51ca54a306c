import json

import psutil
import pytest
from sqlalchemy import select

from daemon.workers.base import MachineFault, Unavailable, WorkFailed
from daemon.workers.devices import choose_devices, try_gpus
from daemon.workers.faults import FailureHistory
from db.models import Image, Run, StoredResult
from db.queues.tasks import MOST_TRIES
from db.terms import State
from tests.support.daemon import Daemon
from tests.support.standin import photo
from tests.support.waiting import wait_for


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_an_image_that_crashes_its_worker_is_set_aside_and_its_batch_is_measured(tmp_path):
    with Daemon(tmp_path, batch_size=4) as daemon:
        daemon.push(photo(110), photo(behaviour="crash"), photo(120), photo(130))
        daemon.wait_idle()
        assert sorted(daemon.rows(select(StoredResult.angle_deg))) == [(110,), (120,), (130,)]
        assert daemon.rows(select(Run.image_id, Run.failures).filter_by(state=State.SET_ASIDE)) == [(2, MOST_TRIES)]
        [stuck] = json.loads(daemon.cli("status", "--json").stdout)["stuck"]
        assert (stuck["kind"], stuck["set_aside"], stuck["count"]) == ("analysis", True, 1)
        assert "crashed" in stuck["error"]


def test_a_worker_goes_on_while_its_results_wait_to_be_recorded(tmp_path):
    with Daemon(tmp_path, batch_size=1) as daemon:
        daemon.wait_ready()
        [worker] = daemon.workers("analysis")
        worker.suspend()
        daemon.push([photo(PatientID=f"P{number}") for number in range(4)])
        with daemon.database.write():
            worker.resume()
            daemon.wait_for(lambda: daemon.log.count("takes 1 images") == 4, 30)
            assert daemon.count(StoredResult) == 0
        daemon.wait_idle()
        assert daemon.count(StoredResult) == daemon.log.count("takes 1 images") == 4


def test_a_hung_worker_is_replaced_and_retry_sends_on_what_was_set_aside(tmp_path):
    with Daemon(tmp_path, env={"STANDIN_SECONDS": "3600"}, analysis_timeout_seconds=0.3) as daemon:
        daemon.push(photo())
        daemon.wait_idle()
        assert "stopped after 0.3 seconds" in daemon.cli("status").stdout
        daemon.stop()
        assert daemon.cli("retry").stdout == "Queued until the daemon starts: 1 × analysis.\n"
        daemon.env, daemon.settings["analysis_timeout_seconds"] = {}, 60
        daemon.start().wait_idle()
        assert daemon.rows(select(StoredResult.status)) == [("measured",)]


def test_no_worker_outlives_the_daemon_and_a_stop_is_not_the_images_fault(tmp_path):
    with Daemon(tmp_path) as daemon:
        daemon.push(photo(behaviour="hang"))
        daemon.wait_ready()
        workers = daemon.workers()
        assert (len(workers), daemon.stop()) == (2, 0)
        assert daemon.log.endswith("Stopped\n") and "Traceback" not in daemon.log
        daemon.start().wait_ready()
        workers += daemon.workers()
        daemon.kill()
        wait_for(lambda: all(map(has_ended, workers)))
        assert daemon.rows(select(Run.state, Run.failures).join(Image)) == [(State.PENDING, 0)]


def test_an_image_is_blamed_only_if_others_succeed_between_its_failures():
    history, fault, crash = FailureHistory(), MachineFault("CUDA"), WorkFailed("crashed")
    assert all(history.note_failure([number], fault) for number in (1, 1, 1, 2))
    history.note_success([3])
    assert history.machine_fault is None and not history.note_failure([1], fault)
    history.note_success([2])
    assert [history.note_failure([number], crash) for number in (4, 4, 5, 6, 4)] == [False, False, False, True, True]
    assert history.machine_fault == "crashed"


def test_a_gpu_that_is_counted_but_does_not_work_is_passed_over_unless_it_is_named(monkeypatch, caplog):
    def old_driver(*_, **__):
        raise RuntimeError("The NVIDIA driver on your system is too old (found version 11040). Please update it.")

    monkeypatch.setattr("torch.cuda.device_count", lambda: 1)
    monkeypatch.setattr("torch.version.cuda", "13.0")
    monkeypatch.setattr("torch.ones", old_driver)
    faults = try_gpus([])
    assert choose_devices((), faults) == ("cpu",)
    assert "too old (found version 11040). This torch needs NVIDIA driver 580" in caplog.text
    assert choose_devices((), faults | {"cuda:1": None}) == ("cuda:1",)
    with pytest.raises(Unavailable, match=r"cuda:0 cannot be used.*too old"):
        choose_devices(("cuda:0",), faults)
