"""What the delivery loop asks of a way to send objects, be it C-STORE or STOW-RS."""

from typing import Protocol

from pydicom.dataset import Dataset

from daemon.exceptions import Problem

Encodings = set[tuple[str, str]]
"""Pairs of SOP class UID and transfer syntax UID."""


class ObjectRefused(Problem):
    """The destination did not take this object. It may take the next."""


class ClassRefused(ObjectRefused):
    """The destination takes no object of this SOP class."""


class Channel(Protocol):
    """One call to a destination. Any `Problem` but `ObjectRefused` means that it cannot be reached."""

    @property
    def is_open(self) -> bool: ...

    def send(self, dataset: Dataset) -> None:
        """Returns once the destination has the object."""
