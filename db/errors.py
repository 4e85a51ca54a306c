"""Database failures, in words that are safe to log."""

from sqlalchemy.exc import DBAPIError, InterfaceError, InternalError, OperationalError
from sqlalchemy.exc import SQLAlchemyError as DatabaseError

__all__ = ["DatabaseError", "describe", "is_outage"]


def describe(error: DatabaseError) -> str:
    """The first line only: PostgreSQL's later lines quote the row."""
    return str(error.orig if isinstance(error, DBAPIError) else error).partition("\n")[0]


def is_outage(error: BaseException) -> bool:
    """The database is down, locked, full or read-only: no fault of what was asked of it."""
    return isinstance(error, OperationalError | InterfaceError | InternalError)
