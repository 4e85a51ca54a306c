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


class Action(StrEnum):
    RECEIVE = "receive"
    DELIVER = "deliver"
    COMMIT = "commit"
    QUERY = "query"
    MERGE = "merge"
    ERASE = "erase"
    RETRY = "retry"
    REPROCESS = "reprocess"
