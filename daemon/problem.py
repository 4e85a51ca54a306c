"""The error that a person can act on."""


class Problem(Exception):
    """Ends a command with its message as one line and a non-zero exit."""
