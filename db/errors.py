"""Database failures, in words that are safe to log."""

from sqlalchemy.exc import DBAPIError
from sqlalchemy.exc import SQLAlchemyError as DatabaseError

__all__ = ["DatabaseError", "describe"]


def describe(error: DatabaseError) -> str:
    """The first line only: PostgreSQL's later lines quote the row."""
    return str(error.orig if isinstance(error, DBAPIError) else error).partition("\n")[0]
