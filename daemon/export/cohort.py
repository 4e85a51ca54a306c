"""From the database to an export's two files."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile

from daemon.exceptions import Problem
from daemon.export.columns import Per, columns
from daemon.export.formats import Batch, write_dictionary, writer_for
from daemon.export.pseudonyms import Pseudonyms
from db import audit, cohort
from db.database import Database
from pipeline.terms import Region

MARKS = ("misfiled", "identity_in_doubt")


def dictionary_path(path: Path) -> Path:
    return path.with_name(f"{path.stem}.dictionary.csv")


def export(database: Database, path: Path, per: Per, pseudonyms: Pseudonyms | None, actor: str) -> Counter[str]:
    """Returns the number of "rows", and of those that bear each of the MARKS."""
    write, chosen = writer_for(path), columns(per, pseudonyms is not None)
    if not path.parent.is_dir():
        raise Problem(f"There is no folder {path.parent}")
    if path.exists() and path.stat().st_size and not dictionary_path(path).exists():
        raise Problem(f"{path} exists, and is no earlier export: choose another name, or delete it")
    what = f"export per {per}{', pseudonymised' if pseudonyms else ''}"
    sources = [each.source or f"m.{each.name}" for each in chosen]
    shuffle = pseudonyms.number("order") if pseudonyms else None  # or the rows' order would tell who is who
    counts: Counter[str] = Counter()

    def batches() -> Iterator[Batch]:
        with database.read() as session:
            for patients, parts in cohort.read(session, f"{per}_measures", sources, list(Region), shuffle):
                with database.write() as writing:  # before any of it is on disk
                    audit.record_shown(writing, actor, what, patients)
                for part in parts:
                    _, people, *values = zip(*part, strict=True)
                    named = list(zip(chosen, values, strict=True))
                    counts.update(
                        {each.name: sum(flags) for each, flags in named if each.name in MARKS}, rows=len(part)
                    )
                    yield [pseudonyms.disguise(*each, people) for each in named] if pseudonyms else values

    with _replacing(path) as table, _replacing(dictionary_path(path)) as dictionary:
        write(table, chosen, batches())
        write_dictionary(dictionary, chosen)
    return counts


@contextmanager
def _replacing(path: Path) -> Iterator[Path]:
    """A file that only its owner can read, and that gets its name only when it is whole."""
    with NamedTemporaryFile(dir=path.parent, prefix=".export-", delete=False) as file:
        partial = Path(file.name)
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
