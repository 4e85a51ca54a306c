"""Users, and the keys that a search goes by."""

import sqlalchemy as sa
from alembic import op

from db.names import searchable

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    _add_users()
    _rebuild_search_keys()


def _add_users() -> None:
    op.create_table(
        "users",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("folded_name", sa.Text(), nullable=False),
        sa.Column("role", sa.String(20), nullable=False),
        sa.Column("token_sha256", sa.Text(), nullable=False),
        sa.Column("added_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("removed_at", sa.DateTime(timezone=True)),
        sa.UniqueConstraint("token_sha256", name="uq_users_token_sha256"),
        sqlite_autoincrement=True,
    )
    current = sa.text("removed_at IS NULL")
    op.create_index(
        "uq_users_name", "users", ["folded_name"], unique=True, sqlite_where=current, postgresql_where=current
    )


def _rebuild_search_keys() -> None:
    connection = op.get_bind()
    patients = connection.execute(sa.text("SELECT id, name, identifier FROM patients")).all()
    if rows := [{"id": each.id, "keys": searchable(each.name, each.identifier)} for each in patients]:
        connection.execute(sa.text("UPDATE patients SET search_name = :keys WHERE id = :id"), rows)
