"""Walks folders."""

import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

INDEX = "DICOMDIR"
LITTER = frozenset({".trash", ".trashes", "$recycle.bin", "#recycle", "@recycle", "__macosx", ".snapshot", ".zfs"})
"""Folders of deleted files and old copies: what was thrown away may have been filed under the wrong patient."""

OnError = Callable[[Path, OSError], None]


def files_in(paths: Iterable[Path], data_dir: Path, on_error: OnError) -> Iterator[Path]:
    """Those of an archive. A DICOMDIR stands for its folder, and links are followed."""
    entered = {data_dir.resolve()}

    def enters(folder: Path) -> bool:
        if (real := folder.resolve()) in entered:
            return False
        entered.add(real)
        return True

    def enters_below(folder: Path) -> bool:
        return folder.name.lower().partition("-")[0] not in LITTER and enters(folder)

    for top in (path.parent if is_index(path) else path for path in paths):
        if not top.is_dir():
            yield top
        elif enters(top):
            yield from walk(top, enters_below, on_error)


def walk(top: Path, enters: Callable[[Path], bool], on_error: OnError) -> Iterator[Path]:
    """Every file, by name, in the folders that `enters` accepts."""
    for folder, folders, names in os.walk(top, onerror=lambda e: on_error(Path(e.filename), e), followlinks=True):
        folders[:] = [name for name in sorted(folders) if enters(Path(folder, name))]
        yield from (Path(folder, name) for name in sorted(names))


def is_index(path: Path) -> bool:
    return path.name.upper().removesuffix(";1").rstrip(".") == INDEX and not path.is_dir()
