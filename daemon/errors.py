"""Failures that a user can act on."""


class BadFile(Exception):
    """A file that can never be analysed. The message tells a technician why, and holds no patient data."""
