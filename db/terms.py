"""The words stored in the database's columns."""

from enum import IntEnum, StrEnum


class Origin(StrEnum):
    PUSHED = "pushed"
    IMPORTED = "imported"
    FETCHED = "fetched"


class Priority(IntEnum):
    """Lower goes first."""

    LIVE = 0
    PRIOR = 1  # an earlier image that a live image's report waits for
    BACKLOG = 2  # `import` and `reprocess`
    NIGHTLY = 3  # only inside the night window


class State(StrEnum):
    """Of a run, a report or a delivery. Work in flight stays `pending`, so a crash leaves nothing to undo."""

    PENDING = "pending"
    DONE = "done"
    SET_ASIDE = "set_aside"  # until `fundusd retry`


class Change(StrEnum):
    BASELINE = "baseline"
    STABLE = "stable"
    NARROWED = "narrowed"
    WIDENED = "widened"
    NOT_COMPARABLE = "not_comparable"


class Concern(StrEnum):
    """Why something waits for a person, the most urgent first."""

    URGENT = "urgent"
    NARROWED = "narrowed"
    PROGRESSED = "progressed"
    REVIEW = "review"
    RETAKE = "retake"
    IDENTITY = "identity"  # its patient ID belongs to someone else
    MISFILED = "misfiled"  # it shows another eye than the one that it is filed under
    NOT_FILED = "not_filed"  # it lacks a side, a date, a patient ID or a study


class Age(IntEnum):
    """Of a worklist item's photo. Lower goes first, so that an archive never buries today's patients."""

    RECENT = 0
    SENT_LATE = 1
    HISTORY = 2  # imported or fetched


class Act(StrEnum):
    """The kinds of decision."""

    WITHDRAW = "withdraw"
    MOVE = "move"
    IDENTITY = "identity"
    TRACE = "trace"
    GRADE = "grade"
    BASELINE = "baseline"
    CONFIRM = "confirm"
    DISMISS = "dismiss"


class Action(StrEnum):
    RECEIVE = "receive"
    DELIVER = "deliver"
    COMMIT = "commit"
    QUERY = "query"
    CORRECT = "correct"
    MERGE = "merge"
    UNMERGE = "unmerge"
    ERASE = "erase"
    RETRY = "retry"
    REPROCESS = "reprocess"
    DECIDE = "decide"
    UNDO = "undo"
    USER = "user"
