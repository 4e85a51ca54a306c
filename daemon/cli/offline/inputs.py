"""Finds the files to analyse, and reads them."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from daemon.analysis.decoding.plain import SIGNATURES
from daemon.cli.offline.outputs import is_our_picture
from daemon.dicom import limits
from daemon.dicom.parsing import is_dicom
from daemon.exceptions import BadFile
from daemon.ingest.folders import is_index, walk

_SUFFIXES = (".dcm", ".dicom", ".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp", ".webp", ".ppm", ".pgm")


def find_files(paths: Iterable[Path]) -> list[Path]:
    """Each path that is no folder, and the pictures under each folder; every file once. A DICOMDIR is its folder."""
    paths = (path.parent if is_index(path) and path.exists() else path for path in paths)
    found = (file for path in paths for file in (_pictures_under(path) if path.is_dir() else [path]))
    unique: dict[str, Path] = {}
    for file in found:
        unique.setdefault(os.path.abspath(file), file)  # noqa: PTH100 (links of different names stay apart)
    return list(unique.values())


def read_file(path: Path) -> bytes:
    try:
        limits.check_file_size(path.stat().st_size)
        with path.open("rb") as file:
            return file.read() if path.is_file() else file.read(limits.MAX_FILE_BYTES + 1)
    except OSError as error:
        raise BadFile(f"The file cannot be read: {error.strerror}.") from error


def _pictures_under(top: Path) -> Iterator[Path]:
    def refuse(_: Path, error: OSError) -> None:
        raise error  # a folder passed over in silence would look like one with no findings

    files = walk(top, lambda folder: not (folder.name.startswith(".") or folder.is_symlink()), refuse)
    return (file for file in files if not (file.name.startswith(".") or is_index(file)) and _is_picture(file))


def _is_picture(path: Path) -> bool:
    """By content, or by name so that a damaged picture is reported. Our own overlays and masks are left out."""
    named = path.suffix.lower() in _SUFFIXES
    try:
        if not path.is_file():
            return named and path.is_symlink()
        with path.open("rb") as file:
            start = file.read(132)
        return (named or is_dicom(start) or start.startswith(SIGNATURES)) and not is_our_picture(path)
    except OSError:
        return True
