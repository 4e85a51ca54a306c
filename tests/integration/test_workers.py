import json

import psutil
from sqlalchemy import select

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


def test_a_worker_takes_its_next_batch_while_the_last_waits_to_be_recorded(tmp_path):
    with Daemon(tmp_path, batch_size=1) as daemon:
        daemon.wait_ready()
        [worker] = daemon.workers()
        worker.suspend()
        daemon.push([photo(PatientID=f"P{number}") for number in range(4)])
        with daemon.database.write():
            worker.resume()
            daemon.wait_for(lambda: daemon.log.count("takes 1 images") == 2, 30)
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
        assert (len(workers), daemon.stop()) == (1, 0)
        assert daemon.log.endswith("Stopped\n") and "Traceback" not in daemon.log
        daemon.start().wait_ready()
        workers += daemon.workers()
        daemon.kill()
        wait_for(lambda: all(map(has_ended, workers)))
        assert daemon.rows(select(Run.state, Run.failures).join(Image)) == [(State.PENDING, 0)]
