from tests.support.faults import FaultRun
from tests.support.postgres import Postgres


def test_nothing_is_lost_or_reported_twice_on_sqlite(tmp_path):
    assert FaultRun(tmp_path, seed=1, images=27, kills=4).run()["kill_daemon"] == 2


def test_nothing_is_lost_or_reported_twice_on_postgresql(tmp_path):
    with Postgres() as postgres:  # its own, because it is restarted
        assert FaultRun(tmp_path, seed=2, images=24, kills=2, postgres=postgres).run()["database_restarts"] == 1
