"""Who may use the web port."""

from datetime import datetime

from sqlalchemy.orm import Mapped, mapped_column

from db.models.base import NEVER_REUSE_IDS, Base, Key, Stamp, partial_index
from db.roles import Role


class User(Base):
    """A removed user's row stays, which keeps the shared token off."""

    __tablename__ = "users"
    __table_args__ = (
        partial_index("uq_users_name", "folded_name", where="removed_at IS NULL", unique=True),
        NEVER_REUSE_IDS,
    )

    id: Mapped[Key]
    name: Mapped[str]
    folded_name: Mapped[str]  # a directory's names differ in case from one sign-on to the next
    role: Mapped[Role]
    token_sha256: Mapped[str] = mapped_column(unique=True)
    added_at: Mapped[Stamp]
    removed_at: Mapped[datetime | None]
