"""Who may look: tokens, and the browser sessions that they open."""

import hashlib
import secrets
import time
from collections.abc import Callable
from pathlib import Path

from daemon.exceptions import Problem
from daemon.settings import Settings

TOKEN_FILE = "web-token"
SHARED_NAME = "shared token"
SESSION_SECONDS = 8 * 3600
MOST_SESSIONS = 10_000


class Access:
    """Keeps only digests, so a look-up's time says nothing about a secret. Sessions end with the daemon."""

    def __init__(self, settings: Settings, clock: Callable[[], float] = time.time) -> None:
        self._names = {_digest(token): name for name, token in tokens(settings).items()}
        self._sessions: dict[bytes, tuple[str, float]] = {}
        self._clock = clock

    def holder_of(self, token: str) -> str | None:
        return self._names.get(_digest(token.strip()))

    def open_session(self, name: str) -> str:
        """The cookie's value."""
        if len(self._sessions) >= MOST_SESSIONS:
            del self._sessions[next(iter(self._sessions))]
        cookie = secrets.token_urlsafe(32)
        self._sessions[_digest(cookie)] = name, self._clock() + SESSION_SECONDS
        return cookie

    def holder_of_session(self, cookie: str) -> str | None:
        name, ends_at = self._sessions.get(_digest(cookie), (None, 0))
        return name if self._clock() < ends_at else None

    def close_session(self, cookie: str) -> None:
        self._sessions.pop(_digest(cookie), None)


def tokens(settings: Settings) -> dict[str, str]:
    """By name. Named tokens replace the shared one, so that nobody looks without a name."""
    named = {name: token.get_secret_value() for name, token in settings.web_tokens.items()}
    return named or {SHARED_NAME: _shared_token(settings.data_dir / TOKEN_FILE)}


def address(settings: Settings) -> str:
    host = f"[{settings.http_host}]" if ":" in settings.http_host else settings.http_host
    return f"{'https' if settings.http_certificate else 'http'}://{host}:{settings.http_port}/"


def directions(settings: Settings) -> str:
    token = "a token from web_tokens" if settings.web_tokens else f"the token in {settings.data_dir / TOKEN_FILE}"
    return f"The web page is at {address(settings)}; sign in with {token}"


def _shared_token(path: Path) -> str:
    path.touch(mode=0o600)
    if not path.stat().st_size:
        path.write_text(f"{secrets.token_urlsafe(24)}\n")
    token = path.read_text().strip()
    if len(token) < 16:
        raise Problem(f"The token in {path} is too short: delete the file, and a new one is made")
    return token


def _digest(secret: str) -> bytes:
    return hashlib.sha256(secret.encode()).digest()
