"""Takes back a decision of any kind."""

from sqlalchemy.orm import Session

from daemon.exceptions import Conflict
from daemon.review import filing, findings, trace
from db.models import Decision
from db.terms import Act


def undo(session: Session, decision: Decision, actor: str) -> None:
    if decision.undone_at:
        raise Conflict("This decision has been undone already")
    if decision.kind in filing.KINDS:
        filing.undo(session, decision, actor)
    elif decision.kind is Act.TRACE:
        trace.undo(session, decision, actor)
    else:
        findings.undo(session, decision, actor)
