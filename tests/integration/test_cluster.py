from sqlalchemy import select

from daemon.analysis.files import analyse_files
from daemon.analysis.result_json import to_json
from daemon.analysis.rows import to_analysis
from db.models import Run, StoredResult
from db.terms import State
from pipeline.terms import Options
from tests.support.certificates import Authority
from tests.support.cluster import DaskCluster
from tests.support.daemon import Daemon
from tests.support.photos import encode
from tests.support.standin import Analyser, photo


def test_every_image_gets_the_local_result_once_though_a_worker_and_the_scheduler_are_killed(tmp_path):
    datasets = [photo(80 + number, PatientID=f"P{number}") for number in range(70)]
    with DaskCluster(tmp_path / "dask", Authority(tmp_path / "tls")) as cluster:
        scheduler = cluster.add_scheduler()
        with Daemon(tmp_path, **cluster.settings) as daemon:
            daemon.push(datasets)
            cluster.add_worker(STANDIN_VERSION="other", STANDIN_SHIFT="9")
            daemon.wait_for(lambda: "refused. The worker's pipeline is other" in daemon.log)
            assert (daemon.count(StoredResult), daemon.health().status_code) == (0, 503)

            stuck = cluster.add_worker(STANDIN_SECONDS="3600")
            daemon.wait_ready()
            cluster.add_worker("--resources", "GPU=1", STANDIN_SECONDS="3600")
            daemon.wait_for(lambda: [daemon.log.count(f"takes {size} images") for size in (2, 32)] == [1, 2])
            cluster.add_worker()
            daemon.wait_for(lambda: daemon.count(StoredResult) == 4)
            stuck.kill()
            daemon.wait_for(lambda: daemon.count(StoredResult) == 6)

            scheduler.kill()  # while the other slow worker is in mid-batch
            daemon.wait_for(lambda: "Cannot reach the Dask scheduler" in daemon.log)
            cluster.add_scheduler()
            cluster.add_worker()
            daemon.wait_idle()
            assert daemon.count(Run, Run.state == State.DONE) == 70
            assert daemon.count(Run, Run.failures > 0) == 2  # the scheduler's death is no image's fault
            assert not daemon.workers("analysis")
            with daemon.database.read() as session:
                stored = [
                    to_analysis(row) for row in session.scalars(select(StoredResult).order_by(StoredResult.image_id))
                ]
    local = analyse_files(list(map(encode, datasets)), Options(), Analyser(None))
    assert [to_json(each.result) for each in stored] == [to_json(each.result) for each in local]
