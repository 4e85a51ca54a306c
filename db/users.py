"""Users and their tokens. A token is long and random, so one round of hashing protects it."""

import hashlib
import secrets
import unicodedata
from collections.abc import Sequence

from sqlalchemy import exists, select
from sqlalchemy.orm import Session

from db import audit
from db.clock import now
from db.models import User
from db.roles import Role
from db.terms import Action

_CURRENT = select(User).where(User.removed_at.is_(None))


def new_token() -> str:
    return secrets.token_hex(20)


def digest(token: str) -> str:
    return hashlib.sha256(token.strip().encode()).hexdigest()


def add(session: Session, name: str, role: Role, actor: str) -> str:
    """Returns the token, which is not kept."""
    token = new_token()
    session.add(User(name=name, folded_name=_folded(name), role=role, token_sha256=digest(token)))
    audit.record(session, actor, Action.USER, f"added {name} as {role}")
    return token


def remove(session: Session, user: User, actor: str) -> None:
    user.removed_at = now()
    audit.record(session, actor, Action.USER, f"removed {user.name}")


def current(session: Session) -> Sequence[User]:
    return session.scalars(_CURRENT.order_by(User.folded_name)).all()


def named(session: Session, name: str) -> User | None:
    return session.scalar(_CURRENT.where(User.folded_name == _folded(name)))


def with_token(session: Session, token_sha256: str) -> User | None:
    return session.scalar(_CURRENT.where(User.token_sha256 == token_sha256))


def any_was_added(session: Session) -> bool:
    return bool(session.scalar(select(exists().select_from(User))))


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name.strip().casefold())
