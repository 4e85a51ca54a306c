"""Users, and the keys that a search goes by."""

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    pass
