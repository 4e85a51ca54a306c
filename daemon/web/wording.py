"""How the worklist and people's decisions are put into words."""

import re
from datetime import date, datetime

from daemon.measures import GRADE_NAMES
from db.clock import now
from db.models import Decision
from db.terms import Act, Age, Concern

CONCERN_NAMES = {
    Concern.URGENT: "Urgent",
    Concern.NARROWED: "Narrowed",
    Concern.PROGRESSED: "Progressed",
    Concern.REVIEW: "Review",
    Concern.RETAKE: "Retake",
    Concern.IDENTITY: "Identity in doubt",
    Concern.MISFILED: "Misfiled",
    Concern.NOT_FILED: "Not filed",
}
AGE_HEADINGS = {Age.RECENT: None, Age.SENT_LATE: "Older photos, sent lately", Age.HISTORY: "From imported history"}
LAPSED = "A later photo or analysis does not show it, but nobody has looked yet."

BUTTONS = {Concern.MISFILED: ("Keep it out", "It is this eye")}
"""For confirming and dismissing, where those words would not say what follows."""

_DONE = {
    Act.WITHDRAW: "Excluded the photo.",
    Act.IDENTITY: "Settled whose photo it is.",
    Act.TRACE: "Corrected the trace.",
    Act.BASELINE: "Started a new baseline.",
}


def decision(made: Decision) -> str:
    value = made.value
    if made.kind in (Act.CONFIRM, Act.DISMISS):
        return f"{made.kind.capitalize()}ed “{CONCERN_NAMES[value['concern']]}”."
    if made.kind is Act.GRADE:
        maculopathy = ", with maculopathy" * bool(value["maculopathy"])
        return f"Set the grade to {value['grade']} ({GRADE_NAMES[value['grade']].lower()}){maculopathy}."
    if made.kind is Act.MOVE:
        return f"Refiled the photo: its {' and '.join(value) or 'study'}."
    return _DONE[made.kind]


def with_named_months(sentence: str) -> str:
    """As the pages write their other dates."""
    return re.sub(r"\d{4}-\d\d-\d\d", lambda found: f"{date.fromisoformat(found[0]):%-d %b %Y}", sentence)


def waited(since: datetime) -> str:
    seconds = max(0, int((now() - since).total_seconds()))
    units = ((86400, "days"), (3600, "h"), (60, "min"))
    return next((f"{seconds // length:,} {unit}" for length, unit in units if seconds >= 2 * length), f"{seconds} s")
