"""Tells the images that our own C-MOVE brings from those that are pushed, which get a report."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager


class Awaited:
    """A PACS need not say who asked for a move. So an awaited image's first arrival counts as the move's."""

    def __init__(self) -> None:
        self._first: dict[str, Iterator[bool]] = {}

    @contextmanager
    def expecting(self, sop_instance_uids: Collection[str]) -> Iterator[None]:
        self._first = {uid: iter([True]) for uid in sop_instance_uids}
        try:
            yield
        finally:
            self._first = {}

    def is_fetched(self, sop_instance_uid: str, names_us: bool) -> bool:
        """If it arrives twice, one was a push, whichever came first."""
        first = self._first.get(sop_instance_uid)
        return names_us if first is None else next(first, False)
