"""What an operator does, and what the docs promise them."""

import json
import re
import shutil
import socket
import subprocess
import sys

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from db.models import Delivery
from tests.support.daemon import ROOT, Daemon, fundusd
from tests.support.pacs import Pacs
from tests.support.programs import require
from tests.support.standin import photo
from tests.support.waiting import free_port


def assert_refused(done, message):
    assert done.returncode != 0 and done.stdout == ""
    [line] = done.stderr.splitlines()
    assert message in line


@pytest.fixture
def serve(tmp_path):
    def serve(*arguments):
        ports = ["--port", free_port(), "--http-port", free_port()]
        return fundusd("serve", "--data-dir", tmp_path / "other", *ports, *arguments)

    return serve


@pytest.mark.parametrize("flag", ["--port", "--http-port"])
def test_a_busy_port_is_one_clear_line(serve, flag):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        port = busy.getsockname()[1]
        assert_refused(serve(flag, port), f"127.0.0.1:{port}: Address already in use")


def test_a_wrong_setting_is_one_clear_line(serve, tmp_path):
    assert_refused(serve("--destination", "nowhere"), "write AE@HOST:PORT")
    assert_refused(fundusd("status", "--data-dir", tmp_path / "absent"), "No fundusd data in")
    down = serve("--database-url", f"postgresql://fundusd:hunter2@127.0.0.1:{free_port()}/fundusd")
    assert_refused(down, "Cannot use the database")
    assert "hunter2" not in down.stderr
    absent = serve("--device", "cuda:99")
    assert absent.returncode == 1 and absent.stderr.splitlines()[-1].startswith("fundusd: Wrong setting devices")
    assert "Traceback" not in absent.stderr


def test_a_second_daemon_on_the_same_data_refuses_to_start(tmp_path, database_url, serve):
    with Daemon(tmp_path, database_url=database_url) as daemon:
        same = ["--data-dir", daemon.data_dir]
        if database_url:  # as from another machine, where only the database's lock can tell
            same = ["--database-url", database_url, "--data-dir", shutil.copytree(daemon.data_dir, tmp_path / "copy")]
        assert_refused(serve(*same), "Another fundusd is running")
        assert json.loads(daemon.cli("status", "--json").stdout)["running"]
        daemon.kill()
        assert not json.loads(daemon.cli("status", "--json").stdout)["running"]


def test_the_quick_commands_and_the_listener_import_nothing_heavy(settings, database):
    def imported(code):
        program = f"import atexit, sys; atexit.register(lambda: print(*sys.modules)); {code}"
        done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, cwd=ROOT, check=True)
        return set(done.stdout.splitlines()[-1].split())

    url = settings.database_url and settings.database_url.get_secret_value()
    status = ["status", "--data-dir", str(settings.data_dir), *(["--database-url", url] if url else [])]
    assert not imported(f"from daemon.cli import app; app({status})") & {"alembic", "numpy", "pydicom", "torch"}
    if not url:
        assert not imported("from daemon.cli import app; app(['--help'])") & {"numpy", "pydantic", "sqlalchemy"}
        assert not imported("import daemon.service") & {"highdicom", "matplotlib", "numba", "scipy", "torch"}


def test_health_and_the_documented_metrics(tmp_path):
    pacs = Pacs()
    with Daemon(tmp_path, destinations=[pacs.address], outputs=["sr"]) as daemon:
        token = daemon.cli("user", "add", "prometheus", "--role", "viewer").stdout.strip()

        def scrape():
            answer = httpx.get(f"{daemon.url}/metrics", headers={"Authorization": f"Bearer {token}"}, trust_env=False)
            samples = [each for family in text_string_to_metric_families(answer.text) for each in family.samples]
            return {(each.name, *each.labels.values()): each.value for each in samples}

        daemon.push(dataset := photo(), dataset)
        daemon.wait_for(lambda: daemon.count(Delivery, Delivery.failures > 0))
        daemon.wait_ready()
        metrics = scrape()
        assert (daemon.health().status_code, daemon.failing()) == (503, {"delivery"})
        assert metrics["fundusd_received_total", "new"] == metrics["fundusd_received_total", "resent"] == 1
        assert metrics["fundusd_queue_depth", "delivery"] == metrics["fundusd_stage_seconds_count", "decode"] == 1
        assert metrics["fundusd_queue_age_seconds", "delivery"] > 0 < metrics["fundusd_failures_total", "delivery"]
        with pacs:
            metrics = daemon.wait_for(lambda: ("fundusd_delivered_total", "PACS") in (found := scrape()) and found)
            daemon.wait_for(lambda: daemon.health().json()["status"] == "ok")
    served = {
        re.sub("_(bucket|count|sum)$", "", name) for name, *_ in metrics if re.match("fundusd(?!.*_created)", name)
    }
    assert served == set(re.findall(r"^\| `(fundusd_\w+)`", (ROOT / "docs/operating.md").read_text(), re.MULTILINE))


def test_systemd_accepts_the_unit_and_rates_it_hardened(tmp_path):
    unit = tmp_path / "fundusd.service"
    unit.write_text((ROOT / "deploy/fundusd.service").read_text().replace("/opt/fundusd/bin/fundusd", sys.executable))
    others = [tmp_path / path.name for path in (ROOT / "deploy").glob("fundusd-backup.*")]
    for path in others:
        path.write_text((ROOT / "deploy" / path.name).read_text().replace("/opt/fundusd/bin/fundusd", sys.executable))
    verified = subprocess.run([require("systemd-analyze"), "verify", unit, *others], capture_output=True, text=True)
    assert verified.returncode == 0 and "fundusd" not in verified.stderr, verified.stderr
    subprocess.run(["systemd-analyze", "security", "--offline=true", "--threshold=20", unit], check=True)
