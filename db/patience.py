"""A PostgreSQL server that is frozen, or whose disk hangs, keeps its connections open and never answers."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from time import monotonic
from typing import Any

_SECONDS: ContextVar[float | None] = ContextVar("patience", default=None)


@contextmanager
def patience(seconds: float) -> Iterator[None]:
    """In this thread, a statement that gets no answer in this time fails as in an outage. A commit may yet be made."""
    token = _SECONDS.set(seconds)
    try:
        yield
    finally:
        _SECONDS.reset(token)


def connect(_dialect: object, _record: object, arguments: list[Any], options: dict[str, Any]) -> Any:
    """For SQLAlchemy's event `do_connect`."""
    return _connection_class().connect(*arguments, **options)


@cache
def _connection_class() -> Any:
    import psycopg

    class ImpatientConnection(psycopg.Connection[Any]):
        def wait(self, gen: Any, *arguments: Any, **options: Any) -> Any:
            seconds = _SECONDS.get()
            return super().wait(gen if seconds is None else self._limited(gen, seconds), *arguments, **options)

        def _limited(self, steps: Any, seconds: float) -> Any:
            """psycopg resumes its steps ten times a second, whether or not the socket is ready."""
            deadline, ready = monotonic() + seconds, None
            try:
                while monotonic() < deadline:
                    ready = yield steps.send(ready)
            except StopIteration as end:
                return end.value
            self.pgconn.finish()
            raise psycopg.OperationalError(f"The database gave no answer in {seconds:g} s")

    return ImpatientConnection
