import re
import tomllib
from datetime import UTC, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

from daemon.exceptions import Problem
from daemon.jobs import nightly
from daemon.settings import Settings, load_settings
from daemon.settings.peers import Peer
from daemon.workers.base import Allocation
from daemon.workers.devices import plan_allocations, plan_backlog

ROOT = Path(__file__).parents[2]


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8", **flags):
        (tmp_path / "fundusd.toml").write_bytes(text.encode(encoding))
        return load_settings(tmp_path / "fundusd.toml", **flags)

    return load


def test_by_default_nothing_leaves_the_machine():
    settings = load_settings()
    assert (settings.host, settings.port, settings.ae_title) == ("127.0.0.1", 11112, "FUNDUSD")
    assert (settings.http_host, settings.http_port, settings.destinations) == ("127.0.0.1", 8112, ())


def test_flags_beat_variables_which_beat_the_file(load, monkeypatch):
    monkeypatch.setenv("FUNDUSD_PORT", "2")
    monkeypatch.setenv("FUNDUSD_HTTP_PORT", "2")
    monkeypatch.setenv("FUNDUSD_DESTINATIONS", "A@a:1, B@[::1]:2")
    file = 'port = 1\nhttp_port = 1\nworkers = 1\ndestinations = ["C@c:3"]'
    settings = load(file, port=3, workers=None, destinations=[])
    assert (settings.port, settings.http_port, settings.workers) == (3, 2, 1)
    assert settings.destinations == (Peer(ae_title="A", host="a", port=1), Peer(ae_title="B", host="::1", port=2))


def test_a_file_as_notepad_saves_it(load):
    assert load('default_issuer = "Köln"\r\nport = 104\r\n', "utf-8-sig").default_issuer == "Köln"
    for encoding in ("utf-16", "cp1252"):
        with pytest.raises(Problem, match="save it as UTF-8"):
            load('default_issuer = "Köln"', encoding)


def test_a_relative_path_starts_at_the_file(load, tmp_path):
    assert load('data_dir = "here"').data_dir == tmp_path / "here"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("prot = 104", "Unknown setting 'prot'.*did you mean port"),
        ("port = 70000", "Wrong setting port: .*65535"),
        ("port = ", "not valid TOML"),
        ('destinations = ["pacs:104"]', "destinations: write AE@HOST:PORT"),
        ('destinations = ["SEVENTEEN_LETTERS@pacs:104"]', "1 to 16"),
        ('destinations = ["A@x:1", "A@y:2"]', "same AE title"),
        ('destinations = ["tls://A@x:1"]', "needs tls_certificate"),
        ('host = "0.0.0.0"', "needs allowed_senders"),
        ('host = ""', "needs allowed_senders"),
        ('allowed_senders = ["PACS@pacs.example"]', "allowed_senders address"),
        ('allowed_senders = [{ae_title = "A", address = "::1", isuer = "X"}]', "isuer"),
        ('time_zone = "Europe/Nowhere"', "time_zone"),
        ('nightly_window = "22:00"', "write HH:MM-HH:MM"),
        ('outputs = ["overlay"]', "must include"),
        ('tls_key = "key.pem"', "go together"),
        ('cluster = "tcp://dask.example:8786"', "needs a tls://"),
    ],
)
def test_a_wrong_setting_is_one_clear_line(load, text, message):
    with pytest.raises(Problem, match=message) as raised:
        load(text)
    assert "\n" not in str(raised.value)


def test_a_misspelt_variable_is_not_ignored(monkeypatch):
    monkeypatch.setenv("FUNDUSD_DESTINATION", "A@a:1")
    with pytest.raises(Problem, match="did you mean FUNDUSD_DESTINATIONS"):
        load_settings()


def test_a_sender_needs_both_its_title_and_its_address(load):
    settings = load('allowed_senders = ["PACS@10.1.0.0/16", "CAM@10.2.0.5"]')
    assert settings.sender("PACS", "10.1.7.7") and settings.sender("PACS", "::ffff:10.1.7.7")
    assert not settings.sender("PACS", "10.2.0.5") and not settings.sender("pacs", "10.1.7.7")


def test_the_docs_and_the_example_name_every_setting(load):
    documented = re.findall(r"^\| `(\w+)` \|", (ROOT / "docs/settings.md").read_text(), re.MULTILINE)
    example = re.sub(r"^#(?=\w+ = )", "", (ROOT / "deploy/fundusd.toml").read_text(), flags=re.MULTILINE)
    assert set(documented) == set(tomllib.loads(example)) == set(Settings.model_fields)
    assert load(example).destinations


@pytest.mark.parametrize(
    ("evening", "window", "hours"),
    [
        ("2026-06-10", "22:00-06:00", 8),
        ("2026-03-28", "22:00-06:00", 7),
        ("2026-10-24", "22:00-06:00", 9),
        ("2026-03-28", "02:30-05:00", 2),  # 02:30 does not exist that night
        ("2026-10-24", "02:30-05:00", 3),  # and here it comes twice
    ],
)
def test_the_night_follows_the_wall_clock_and_its_job_fires_inside_it(load, evening, window, hours):
    settings = load(f'time_zone = "Europe/Berlin"\nnightly_window = "{window}"')
    noon = datetime.fromisoformat(f"{evening}T12:00").replace(tzinfo=ZoneInfo("Europe/Berlin")).astimezone(UTC)
    night = [at for minute in range(1440) if nightly.is_night(settings, at := noon + timedelta(minutes=minute))]
    assert len(night) == 60 * hours
    fired = nightly.trigger(settings).get_next_fire_time(None, night[0]).astimezone(UTC)
    assert fired in night[:31]


def test_workers_fit_the_cores_and_the_memory():
    gigabyte = 2**30
    assert plan_allocations(("cuda:0",), None, 16, 128 * gigabyte, 78 * gigabyte) == [Allocation("cuda:0", 2)] * 8
    assert plan_allocations(("cuda:0",), None, 16, 128 * gigabyte, 11 * gigabyte) == [Allocation("cuda:0", 8)] * 2
    assert [len(plan_backlog([Allocation("cpu", 4)], 4, size * gigabyte)) for size in (4, 5, 64)] == [0, 2, 4]
    assert not plan_backlog([Allocation("cuda:0", 4)], 4, 64 * gigabyte)
    assert plan_allocations(("cuda:0", "cuda:1"), None, 16) == [Allocation("cuda:0", 8), Allocation("cuda:1", 8)]
    assert plan_allocations(("cpu",), None, 2) == [Allocation("cpu", 2)]
    for cores in range(1, 65):
        assert 0 < sum(allocation.threads for allocation in plan_allocations(("cpu",), None, cores)) <= cores


def test_words_from_a_fixed_choice_may_be_in_capitals():
    certificates = dict.fromkeys(("cluster_certificate", "cluster_key", "cluster_ca"), "any.pem")
    words = {"log_level": "INFO", "query_method": "Get", "outputs": "SR, PDF", "cluster": "TLS://dask:8786"}
    loud = load_settings(devices=["CUDA:0"], **words, **certificates)
    assert (loud.log_level, loud.query_method, loud.outputs) == ("info", "get", ("sr", "pdf"))
    assert (loud.devices, loud.cluster) == (("cuda:0",), "tls://dask:8786")
