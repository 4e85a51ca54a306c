"""The tables."""

from db.models.archive import Image, Patient, Study
from db.models.base import Base
from db.models.measures import Comparison, Detail, Lesion, Result
from db.models.trends import Eye, Visit, VisitLesion
from db.models.work import AuditEntry, Commitment, Delivery, Output, Report, Run, Task

__all__ = [
    "AuditEntry",
    "Base",
    "Commitment",
    "Comparison",
    "Delivery",
    "Detail",
    "Eye",
    "Image",
    "Lesion",
    "Output",
    "Patient",
    "Report",
    "Result",
    "Run",
    "Study",
    "Task",
    "Visit",
    "VisitLesion",
]
