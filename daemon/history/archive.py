"""Finds every file in an archive's folders, whatever its name."""

import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

INDEX = "DICOMDIR"
LITTER = frozenset({".trash", ".trashes", "$recycle.bin", "#recycle", "@recycle", "__macosx", ".snapshot", ".zfs"})
"""Folders of deleted files and old copies: what was thrown away may have been filed under the wrong patient."""


def files_in(paths: Iterable[Path], data_dir: Path, on_error: Callable[[Path, OSError], None]) -> Iterator[Path]:
    """A DICOMDIR stands for its folder. Links are followed, and each folder is entered once."""
    entered = {data_dir.resolve()}
    for top in (path.parent if is_index(path) else path for path in paths):
        if not top.is_dir():
            yield top
            continue
        for folder, folders, names in os.walk(top, onerror=lambda e: on_error(Path(e.filename), e), followlinks=True):
            if (real := Path(folder).resolve()) in entered:
                folders.clear()
                continue
            entered.add(real)
            folders[:] = sorted(name for name in folders if name.lower().partition("-")[0] not in LITTER)
            yield from (Path(folder, name) for name in sorted(names))


def is_index(path: Path) -> bool:
    return path.name.upper().removesuffix(";1").rstrip(".") == INDEX and not path.is_dir()
