"""Has the release 3075964 write the archive that tests/integration/test_releases.py opens.

Run it in a checkout of that commit, whose modules it imports: PYTHONPATH=. python write_3075964.py 3075964.tar.xz
"""

import json
import subprocess
import sys
import tarfile
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
from pydicom.uid import JPEGBaseline8Bit
from sqlalchemy import text

from daemon.demo.lesions import with_lesions
from daemon.demo.visits import DISC, FOVEA
from daemon.demo.warp import narrow
from tests.support.daemon import Daemon
from tests.support.pacs import Pacs
from tests.support.photos import photo_dataset, retina
from tests.support.postgres import Postgres

VIEWS = ("image_measures", "visit_measures", "lesion_measures", "eye_trends")
WAITING = "SELECT o.sop_instance_uid FROM deliveries d JOIN outputs o ON o.id = d.output_id WHERE d.state = 'pending'"


def photo(pixels, year, patient="P1", side="L", name="Müller^Ann"):
    return photo_dataset(
        cv2.resize(pixels, (560, 560), interpolation=cv2.INTER_AREA),
        taken=datetime.fromisoformat(f"{year}-03-01T09:30"),
        syntax=JPEGBaseline8Bit,
        PatientID=patient,
        PatientName=name,
        PatientBirthDate="19500101",
        ImageLaterality=side,
    )


def run(daemon, *arguments):
    done = daemon.cli(*arguments)
    assert done.returncode == 0, done.stderr
    return done.stdout


def load(daemon, dataset, *options):
    dataset.save_as(path := daemon.data_dir.parent / "photo.dcm", enforce_file_format=True)
    run(daemon, "import", path, *options)


def fill(daemon, pacs):
    diseased = with_lesions(retina(), FOVEA, 30)
    with pacs:
        load(daemon, photo(retina(), 2021, "TEMP", name="Maiden^Ann"), "--no-wait")
        load(daemon, photo(retina(), 2022), "--no-wait")
        load(daemon, photo(cv2.flip(diseased, 1), 2022, side="R"), "--no-wait")
        load(daemon, moved := photo(cv2.flip(retina(), 0), 2023, "WRONG", name="Wrong^Person"), "--no-wait")
        moved.PatientID, moved.PatientName = "RIGHT", "Right^Person"
        load(daemon, moved, "--no-wait")
        run(daemon, "patient", "merge", "TEMP", "P1", "--yes")
        daemon.push(photo(retina(), 2023))
        daemon.wait_idle()
    daemon.push(photo(narrow(diseased, DISC, FOVEA, 10), 2024))
    daemon.wait_for(lambda: len(daemon.rows(text(WAITING))) == 3)


def write(archive, engine, server=None):
    url = server and server.new_database()
    with TemporaryDirectory() as name:
        folder, pacs = Path(name), Pacs()
        with Daemon(folder, standin=False, database_url=url, destinations=[pacs.address]) as daemon:
            fill(daemon, pacs)
        load(daemon, photo(retina(), 2024, "LATE", name="Not^Analysed"), "--no-wait")
        facts = {
            "views": {view: [row._asdict() for row in daemon.rows(text(f"SELECT * FROM {view}"))] for view in VIEWS},
            "waiting": [uid for (uid,) in daemon.rows(text(WAITING))],
            "trend": json.loads(run(daemon, "trend", "P1", "--json")),
        }
        daemon.database.close()
        (folder / "facts.json").write_text(json.dumps(facts, default=str))
        if server:
            dump = [server.programs / "pg_dump", "--no-owner", "--inserts", "--file", folder / "dump.sql", url]
            subprocess.run(dump, check=True)
        for part in ("data", "facts.json", *(["dump.sql"] if server else [])):
            archive.add(folder / part, f"{engine}/{part}")


if __name__ == "__main__":
    with tarfile.open(sys.argv[1], "w:xz", preset=9) as out, Postgres() as postgres:
        write(out, "sqlite")
        write(out, "postgresql", postgres)
