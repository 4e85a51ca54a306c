"""What fetching asks of a PACS, be it reached by DIMSE or by DICOMweb."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Protocol

from pydicom.dataset import Dataset
from pydicom.uid import UID

from daemon.exceptions import Problem
from daemon.ingest.arrival import Arrival
from daemon.settings.peers import Peer
from daemon.settings.web_peers import WebPeer

MOST_ANSWERS = 20_000
"""To one query, which may be for a large hospital's whole day."""


class Refused(Problem):
    """The PACS answered, but not with what was asked for."""


class FellSilent(Refused):
    """The PACS took a request and never ended it, so its images may still come."""


class TooManyAnswers(Refused):
    def __init__(self) -> None:
        super().__init__(f"It gave more than {MOST_ANSWERS:,} answers to one query")


@dataclass(frozen=True)
class Instances:
    """Some images of one series."""

    study_uid: str
    series_uid: str
    uids: Sequence[str]
    classes: Sequence[UID]  # that they may be of, the likeliest first


class Find(Protocol):
    def __call__(self, level: str, **keys: Any) -> list[Dataset]:
        """A hierarchical query at the level STUDY, SERIES or IMAGE. An empty key asks for its value."""


class Source(Protocol):
    """Any `Problem` but `Refused` means that the PACS cannot be reached."""

    sends_to_listener: bool

    @property
    def peer(self) -> Peer | WebPeer: ...

    def searching(self) -> AbstractContextManager[Find]: ...

    def retrieve(self, instances: Instances, arrival: Arrival) -> None:
        """Returns once the PACS has sent what it will. The images go through the intake."""
