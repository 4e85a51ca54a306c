"""The schema's history, applied at start."""

from pathlib import Path

from sqlalchemy import Connection

VERSIONS = Path(__file__).parent / "versions"


def revisions() -> list[str]:
    """Oldest first. Read from the files' names, because importing Alembic would slow every command."""
    return sorted(path.name[1:5] for path in VERSIONS.glob("r[0-9]*.py"))


def upgrade(connection: Connection, data_dir: Path) -> None:
    """Runs in the caller's transaction, so an interrupted upgrade changes nothing."""
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection, "data_dir": data_dir})
    config.set_main_option("script_location", "migrations:")
    command.upgrade(config, "head")
