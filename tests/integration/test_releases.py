"""What a released version stored opens, whole."""

import json

import pytest
from sqlalchemy import text

from daemon.runtime.database import open_database
from daemon.settings import load_settings
from tests.support.daemon import Daemon
from tests.support.pacs import Pacs
from tests.support.releases import restore

MISFILED = "WRONG"  # its one photo was sent again as RIGHT's


def has(found, expected):
    """Later versions may add keys."""
    if isinstance(expected, dict):
        return all(key in found and has(found[key], value) for key, value in expected.items())
    if isinstance(expected, list):
        return len(found) == len(expected) and all(map(has, found, expected, strict=True))
    return found == pytest.approx(expected)


def test_every_row_and_column_of_the_views_is_kept(tmp_path, database_url):
    facts = restore(tmp_path, database_url)
    database = open_database(load_settings(data_dir=tmp_path / "data", database_url=database_url), create=True)
    with database.read() as session:
        for view, released in facts["views"].items():
            rows = [row._asdict() for row in session.execute(text(f"SELECT * FROM {view}"))]
            rows = [row for row in json.loads(json.dumps(rows, default=str)) if row["patient_id"] != MISFILED]
            released = [row for row in released if row["patient_id"] != MISFILED]
            assert len(rows) == len(released) > 0
            assert list(rows[0])[: len(released[0])] == list(released[0])
            assert [row for row in released if not any(has(each, row) for each in rows)] == []
    database.close()


def test_the_trend_is_kept_and_what_waited_goes_out(tmp_path, database_url):
    facts = restore(tmp_path, database_url)
    with Pacs() as pacs, Daemon(tmp_path, database_url=database_url, destinations=[pacs.address]) as daemon:
        daemon.wait_for(lambda: set(facts["waiting"]) <= set(pacs.stored))
        trend = json.loads(daemon.cli("trend", "TEMP", "--json").stdout)
    assert len(facts["waiting"]) == 3
    assert [visit["change"] for visit in trend["eyes"]["L"]["visits"]] == ["baseline", "stable", "stable", "narrowed"]
    assert has(trend, facts["trend"])
