"""Whose a token, a browser session or a proxy's word is."""

import secrets
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from daemon.exceptions import Problem
from daemon.settings import Settings
from db import users
from db.database import Database
from db.roles import Role

TOKEN_FILE = "web-token"
SESSION_SECONDS = 8 * 3600
MOST_SESSIONS = 10_000


@dataclass(frozen=True)
class Caller:
    name: str
    role: Role
    by_proxy: bool = False


SHARED = Caller("shared token", Role.ADMIN)


class Access:
    """Asks the database at each request, so that a removal counts at once. Sessions end with the daemon."""

    def __init__(self, settings: Settings, database: Database, clock: Callable[[], float] = time.time) -> None:
        self._database = database
        self._shared = None if has_users(database) else users.digest(_shared_token(settings.data_dir / TOKEN_FILE))
        self._sessions: dict[str, tuple[str, float]] = {}  # by the cookie's digest: the token's digest, and the end
        self._clock = clock

    def holder_of(self, token: str) -> Caller | None:
        return self._holder(users.digest(token))

    def named_by_proxy(self, name: str) -> Caller | None:
        with self._database.read() as session:
            user = users.named(session, name)
            return Caller(user.name, user.role, by_proxy=True) if user else None

    def open_session(self, token: str) -> str:
        """The cookie's value."""
        if len(self._sessions) >= MOST_SESSIONS:
            self._sessions.pop(next(iter(self._sessions)), None)
        cookie = secrets.token_urlsafe(32)
        self._sessions[users.digest(cookie)] = users.digest(token), self._clock() + SESSION_SECONDS
        return cookie

    def holder_of_session(self, cookie: str) -> Caller | None:
        token_sha256, ends_at = self._sessions.get(users.digest(cookie), ("", 0))
        return self._holder(token_sha256) if self._clock() < ends_at else None

    def close_session(self, cookie: str) -> None:
        self._sessions.pop(users.digest(cookie), None)

    def _holder(self, token_sha256: str) -> Caller | None:
        if token_sha256 == self._shared:
            return None if has_users(self._database) else SHARED
        with self._database.read() as session:
            user = users.with_token(session, token_sha256)
            return Caller(user.name, user.role) if user else None


def has_users(database: Database) -> bool:
    """Or ever had: from then on nobody looks without a name."""
    with database.read() as session:
        return users.any_was_added(session)


def address(settings: Settings) -> str:
    host = f"[{settings.http_host}]" if ":" in settings.http_host else settings.http_host
    return f"{'https' if settings.http_certificate else 'http'}://{host}:{settings.http_port}/"


def directions(settings: Settings, database: Database) -> str:
    shared = f"the token in {settings.data_dir / TOKEN_FILE}"
    token = "a token from `fundusd user add`" if has_users(database) else shared
    return f"The web page is at {address(settings)}; sign in with {token}"


def _shared_token(path: Path) -> str:
    path.touch(mode=0o600)
    if not path.stat().st_size:
        path.write_text(f"{users.new_token()}\n")
    token = path.read_text().strip()
    if len(token) < 16:
        raise Problem(f"The token in {path} is too short: delete the file, and a new one is made")
    return token
