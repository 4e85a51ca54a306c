"""Finds the files that a manifest names, also where it was written on Windows or on another machine."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from itertools import takewhile
from pathlib import Path, PureWindowsPath

_NAMES_TRIED = 200


class PictureFolder:
    """The manifest's folder. `names` are all that the manifest lists."""

    def __init__(self, folder: Path, names: Iterable[str]) -> None:
        self._folder = folder
        self._listings: dict[Path, dict[str, list[Path]]] = {}
        # Only what every full path shares may be dropped: C:\study\P2\left.jpg must never find another's left.jpg.
        full = [path.parts for path in map(PureWindowsPath, names) if path.anchor]
        levels = zip(*(parts[:-1] for parts in full), strict=False)
        shared = len(list(takewhile(lambda level: len(set(map(_folded, level))) == 1, levels)))
        tried = full[:: len(full) // _NAMES_TRIED + 1]
        self._dropped = max(
            range(1, max(1, shared) + 1), key=lambda count: sum(bool(self._under(parts[count:])) for parts in tried)
        )

    def find(self, name: str) -> Path | None:
        with suppress(OSError):  # a name too long for the file system
            if (exact := self._folder / name.replace("\\", "/")).is_file():
                return exact
        path = PureWindowsPath(name)
        return self._under(path.parts[self._dropped :] if path.anchor else path.parts)

    def _under(self, parts: Iterable[str]) -> Path | None:
        """Whatever the case, and with or without the extension, so long as only one file fits."""
        path = self._folder
        for part in parts:
            fits = [path / part] if part == ".." else self._listing(path).get(_folded(part), [])
            fits = [each for each in fits if each.name == part] or fits
            if len(fits) != 1:
                return None
            path = fits[0]
        return path if path.is_file() else None

    def _listing(self, folder: Path) -> dict[str, list[Path]]:
        if folder not in self._listings:
            listing = self._listings[folder] = defaultdict(list)
            with suppress(OSError):
                for path in folder.iterdir():
                    for key in {_folded(path.name), _folded(path.stem)}:
                        listing[key].append(path)
        return self._listings[folder]


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
