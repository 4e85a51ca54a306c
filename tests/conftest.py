import pytest
from pynetdicom import _config

from daemon.runtime.database import open_database
from daemon.settings import load_settings
from tests.support.postgres import Postgres


@pytest.fixture(scope="module", autouse=True)
def _restricted_storage():
    """A listener made in this process turns the switch on, and every later test's PACS would then accept any class."""
    _config.UNRESTRICTED_STORAGE_SERVICE = False


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request):
    """The setting, for an empty database of each kind."""
    if request.param == "sqlite":
        yield None
        return
    server = request.getfixturevalue("postgres")
    yield (url := server.new_database())
    server.drop_database(url)


@pytest.fixture
def settings(tmp_path, database_url):
    return load_settings(data_dir=tmp_path / "data", database_url=database_url, min_free_mb=16)


@pytest.fixture
def database(settings):
    database = open_database(settings, create=True)
    yield database
    database.close()
