"""How an object came."""

import getpass
from collections.abc import Callable
from dataclasses import dataclass

from daemon.dicom.header import Header
from db.terms import Origin


@dataclass(frozen=True)
class Arrival:
    origin: Origin
    sender: str | None = None  # AE title
    address: str | None = None
    wants_report: bool = False
    sop_class_uid: str = ""  # these two as the sender announced them, for an object that cannot be read
    sop_instance_uid: str = ""
    was_missed: bool = False  # it was fetched because its study should have been pushed
    is_authoritative: bool = False  # it counts even where it repeats a file that was since corrected
    check: Callable[[Header | None], None] | None = None  # may raise BadFile, before anything is kept

    @property
    def actor(self) -> str:
        return "@".join(filter(None, (self.sender, self.address))) or getpass.getuser()
