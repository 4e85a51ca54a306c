"""Checks a whole manifest, pictures included, before anything of it is stored."""

from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from daemon.analysis.decoding.files import decode
from daemon.dicom import limits
from daemon.dicom.parsing import is_dicom
from daemon.exceptions import BadFile
from daemon.ingest.manifest.conversion import instance_uid
from daemon.ingest.manifest.entries import Entry, Faults, read_entries
from daemon.ingest.manifest.table import read_table
from daemon.ingest.manifest.terms import Column, DateOrder
from daemon.runtime.cores import usable_cores

_MOST_THREADS = 8  # each holds a decoded picture


def check_manifest(
    manifest: Path,
    named: Mapping[Column, str],
    sheet: str | None,
    order: DateOrder | None,
    issuer: str,
    track: Callable[[list[Any]], Iterable[Any]] = iter,
    is_stored: Callable[[str], object] = lambda uid: False,
) -> tuple[list[Entry], Faults]:
    """An entry for each picture, oldest first. Raises Problem where there is no table to check.

    A picture whose UID `is_stored` has been decoded before, and is not again.
    """
    faults = Faults()
    entries, paths = read_entries(read_table(manifest, named, sheet), manifest.parent, issuer, order, faults)
    by_row = {entry.row: entry for entry in entries}
    by_picture: dict[str, Entry] = {}
    threads = min(_MOST_THREADS, usable_cores())
    with ThreadPoolExecutor(threads) as pool:
        identify = partial(_identify, is_stored)
        identified = pool.map(identify, paths.values(), buffersize=threads)
        for row, found in zip(track(list(paths)), identified, strict=True):
            if isinstance(found, BadFile):
                faults.add(row, f"{paths[row].name!r}: {found}")
            elif (entry := by_row.get(row)) and (first := by_picture.setdefault(found, entry)).filing != entry.filing:
                faults.add(row, f"Row {first.row} has the same picture, for another patient, date or eye.")
    return sorted(by_picture.values(), key=lambda entry: entry.taken.replace(tzinfo=None)), faults


def _identify(is_stored: Callable[[str], object], path: Path) -> str | BadFile:
    try:
        limits.check_file_size(path.stat().st_size)
        picture = path.read_bytes()
        if is_dicom(picture):
            return BadFile("The file is DICOM, which names its own patient: import it without --manifest.")
        if not is_stored(uid := instance_uid(picture)):
            decode(picture)
    except OSError as error:
        return BadFile(f"The file cannot be read: {error.strerror}.")
    except BadFile as error:
        return error
    return uid
