"""Failures that a person can act on. Their messages hold no patient data."""


class Problem(Exception):
    """Ends a command with its message as one line and a non-zero exit."""


class Conflict(Problem):
    """Someone else has acted, or the finding has changed, since it was shown."""


class BadFile(Exception):
    """A file that can never be analysed. The message tells a technician why."""
