import pytest

from daemon.database import open_database
from daemon.settings import load_settings
from tests.support.postgres import Postgres


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request):
    """The setting, for an empty database of each kind."""
    return request.getfixturevalue("postgres").new_database() if request.param == "postgresql" else None


@pytest.fixture
def settings(tmp_path, database_url):
    return load_settings(data_dir=tmp_path / "data", database_url=database_url, min_free_mb=16)


@pytest.fixture
def database(settings):
    database = open_database(settings, create=True)
    yield database
    database.close()
