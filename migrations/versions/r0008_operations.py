"""What verifying and clearing the store need."""

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    pass
