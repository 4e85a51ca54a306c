"""The data that a released version wrote: see tests/releases."""

import json
import subprocess
import tarfile
from pathlib import Path

ARCHIVES = Path(__file__).parents[1] / "releases"


def restore(folder, database_url, release="3075964"):
    """Lays its data folder at folder/data, and loads an empty PostgreSQL database. Returns what the release showed."""
    engine = "postgresql" if database_url else "sqlite"
    with tarfile.open(ARCHIVES / f"{release}.tar.xz") as archive:
        for member in archive:
            if member.name.startswith(f"{engine}/"):
                archive.extract(member.replace(name=member.name.partition("/")[2]), folder, filter="data")
    if database_url:
        load = ["psql", "--quiet", "--set=ON_ERROR_STOP=1", "--file", folder / "dump.sql", database_url]
        subprocess.run(load, check=True, stdout=subprocess.DEVNULL)
    return json.loads((folder / "facts.json").read_text())
