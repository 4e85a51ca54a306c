"""Tells the images that our own C-MOVE brings from those that are pushed, which get a report."""

import math
import threading
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from time import monotonic

from daemon.ingest.arrival import Arrival
from db.terms import Origin

LATE_SECONDS = 24 * 3600
"""How long the images of a move that was given up may still come."""


@dataclass(eq=False)
class AwaitedMove:
    as_fetched: Callable[[Arrival], Arrival]  # how its images are to be taken in
    uids: frozenset[str]
    outstanding: set[str]
    expires_at: float = math.inf


class Awaited:
    """A PACS need not say who asked for a move. So an image's first arrival after each request counts as the move's."""

    def __init__(self) -> None:
        self._moves: list[AwaitedMove] = []  # the latest first
        self._lock = threading.Lock()

    def expect(self, sop_instance_uids: Collection[str], as_fetched: Callable[[Arrival], Arrival]) -> AwaitedMove:
        move = AwaitedMove(as_fetched, frozenset(sop_instance_uids), set(sop_instance_uids))
        with self._lock:
            self._moves = [move, *(each for each in self._moves if each.expires_at > monotonic())]
        return move

    def end(self, move: AwaitedMove, may_go_on: bool) -> None:
        move.expires_at = monotonic() + LATE_SECONDS if may_go_on else -math.inf

    def adopt(self, pushed: Arrival, names_us: bool) -> Arrival:
        """`names_us`: the C-STORE says that we are its Move Originator."""
        uid = pushed.sop_instance_uid
        with self._lock:
            moves = [move for move in self._moves if uid in move.uids and move.expires_at > monotonic()]
            for move in moves:
                if uid in move.outstanding:
                    move.outstanding.remove(uid)
                    return move.as_fetched(pushed)
        if moves or not names_us:  # if it arrives once more than it was asked for, one was a push, whichever came first
            return pushed
        return replace(pushed, origin=Origin.FETCHED, wants_report=False)
