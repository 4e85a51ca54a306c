"""The tables."""

from db.models.archive import Image, Patient, Study
from db.models.base import Base
from db.models.fetches import Fetch, Occasion
from db.models.measures import CURRENT_RESULT, IS_CURRENT, Comparison, Detail, Lesion, StoredResult
from db.models.operations import BrokenFile, Heartbeat, Verification
from db.models.review import Decision, WorkItem
from db.models.trends import EyeHistory, Visit, VisitLesion, VisitPhoto
from db.models.users import User
from db.models.work import AuditEntry, Commitment, Delivery, Output, Report, Run, Task

__all__ = [
    "CURRENT_RESULT",
    "IS_CURRENT",
    "AuditEntry",
    "Base",
    "BrokenFile",
    "Commitment",
    "Comparison",
    "Decision",
    "Delivery",
    "Detail",
    "EyeHistory",
    "Fetch",
    "Heartbeat",
    "Image",
    "Lesion",
    "Occasion",
    "Output",
    "Patient",
    "Report",
    "Run",
    "StoredResult",
    "Study",
    "Task",
    "User",
    "Verification",
    "Visit",
    "VisitLesion",
    "VisitPhoto",
    "WorkItem",
]
