"""The fetches that the first release left waiting or gave up."""

from sqlalchemy import select, text

from daemon.runtime.database import open_database
from daemon.settings import load_settings
from db.database import Database
from db.models import Fetch, Patient
from db.queues import priors, tasks
from tests.support.releases import restore


def test_waiting_and_failed_fetches_carry_over(tmp_path, database_url):
    restore(tmp_path, database_url)
    url = database_url.replace("postgresql:", "postgresql+psycopg:") if database_url else None
    released = Database(url or f"sqlite:///{min((tmp_path / 'data').glob('*.sqlite*'))}")
    columns = "identifier, issuer, search_name, first_seen_at, priors_due_at, priors_attempts, priors_error"
    add = f"INSERT INTO patients ({columns})"
    then = "2025-01-01 10:00:00.000000"
    with released.write() as session:
        for row in [
            f"'{then}', 0, NULL",
            f"'{then}', 0, 'down'",
            f"'{then}', 3, 'refused'",
            "NULL, 12, 'given up'",
            "NULL, 1, NULL",
        ]:
            session.execute(text(f"{add} VALUES (:id, '', '', '{then}', {row})"), {"id": row})
    released.close()

    database = open_database(load_settings(data_dir=tmp_path / "data", database_url=database_url), create=True)
    with database.write() as session:
        found = select(Fetch.state, Fetch.failures, Fetch.error, priors.are_awaited(Patient.id).correlate(Patient))
        assert session.execute(found.join(Patient).order_by(Fetch.id)).all() == [
            ("pending", 0, None, True),
            ("pending", 1, "down", True),
            ("pending", 3, "refused", True),
            ("set_aside", 12, "given up", False),
        ]
        assert len(session.scalars(select(Fetch).where(tasks.is_due(Fetch))).all()) == 3
        assert tasks.revive(session, Fetch) == 1
    database.close()
