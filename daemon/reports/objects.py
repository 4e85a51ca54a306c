"""What goes into the building of reports, and what comes out. Plain values, which are sent to a worker."""

from dataclasses import dataclass, field
from datetime import date, datetime
from enum import StrEnum
from pathlib import Path
from typing import Any
from uuid import NAMESPACE_OID, uuid5

from daemon.analysis.result import Analysis
from daemon.dicom.header import EQUIPMENT
from daemon.trends.trend import TrendVisit
from pipeline.terms import Status


def derived_uid(*names: str) -> str:
    """The same UID wherever the same names are given."""
    return f"2.25.{uuid5(NAMESPACE_OID, '/'.join((EQUIPMENT, *names))).int}"


class ReportKind(StrEnum):
    SR = "sr"
    PDF = "pdf"
    OVERLAY = "overlay"
    SEGMENTATION = "segmentation"


DOCUMENTS = (ReportKind.SR, ReportKind.PDF)  # of a study
PICTURES = (ReportKind.OVERLAY, ReportKind.SEGMENTATION)  # of a photo


class Removal(StrEnum):
    """Why a photo is no longer in a report."""

    WITHDRAWN = "withdrawn"
    REFILED = "refiled"
    ERASED = "erased"


@dataclass(frozen=True)
class Reference:
    study_uid: str
    series_uid: str
    sop_class_uid: str
    sop_instance_uid: str


@dataclass(frozen=True)
class Addressee:
    """The person under whom a report goes out. The values are DICOM's, and empty where unknown."""

    identifier: str = ""
    issuer: str = ""
    name: str = ""
    birth_date: str = ""
    sex: str = ""
    unfiled: bool = False  # the header's word alone: these photos are in no patient's history


@dataclass(frozen=True)
class ReportedPhoto:
    image_id: int
    number: int  # within its study; it stays the same in every version
    reference: Reference
    file: Path | None
    fingerprint: str
    analysis: Analysis
    side: str | None = None
    taken_on: date | None = None
    wants_report: bool = True
    misfiled: str | None = None  # why nothing of it enters its eye's verdict
    unfiled: str | None = None  # why it is in no history
    raised: bool = False  # it bears out its eye's attention
    unrecognised: bool = False  # as a retina, which its header says that it is
    correction_id: int | None = None  # the decision by which a person corrected its trace

    @property
    def is_drawn(self) -> bool:
        is_analysed = self.analysis.result.status in (Status.MEASURED, Status.UNGRADABLE)
        return bool(self.analysis.preview) and (is_analysed or self.unrecognised)

    def tracking_uid(self, finding: str) -> str:
        """Ties a finding's group in the SR to its segment."""
        return derived_uid(self.reference.sop_instance_uid, str(self.image_id), finding)


@dataclass(frozen=True)
class RemovedPhoto:
    image_id: int
    number: int
    why: Removal


@dataclass(frozen=True)
class EyeReport:
    side: str
    visit: TrendVisit
    earlier: list[TrendVisit] = field(default_factory=list)  # the comparable visits from its baseline on
    prior_image: Reference | None = None


@dataclass(frozen=True)
class StudyReport:
    """One person's part of one study."""

    study_uid: str
    accession_number: str
    addressee: Addressee
    header_file: Path | None  # a photo whose study attributes are copied
    header_names_addressee: bool = False  # and then its patient attributes too
    photos: list[ReportedPhoto] = field(default_factory=list)
    removed: list[RemovedPhoto] = field(default_factory=list)
    eyes: list[EyeReport] = field(default_factory=list)  # the right one first


@dataclass(frozen=True)
class Version:
    number: int
    series_key: str  # all versions of a report share their series
    series_began_at: datetime
    predecessors: tuple[Reference, ...] = ()
    reason: str | None = None  # what is new in it


@dataclass(frozen=True)
class Order:
    """For a study's documents, or for the pictures of the one photo that `report` then holds."""

    kinds: tuple[ReportKind, ...]
    report: StudyReport
    version: Version
    patient_id: int | None = None
    statement: dict[str, Any] = field(default_factory=dict)  # see `daemon.reports.versions`


@dataclass(frozen=True)
class EncodedObject:
    kind: ReportKind
    reference: Reference  # its own UIDs
    transfer_syntax_uid: str
    data: bytes  # a Part 10 file
