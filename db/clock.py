"""The time, as the database keeps it."""

from datetime import UTC, datetime, timedelta


def now() -> datetime:
    return datetime.now(UTC)


def after_failures(failures: int, longest: timedelta) -> datetime:
    """When to try again: after 1, 2, 4 ... seconds, up to `longest`."""
    return now() + min(longest, timedelta(seconds=2 ** min(failures - 1, 20)))
