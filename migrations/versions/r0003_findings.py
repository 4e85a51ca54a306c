"""Grades, vessel measures, paired changes, people's decisions and the worklist."""

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    pass
