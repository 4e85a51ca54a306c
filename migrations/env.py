"""Alembic's entry point; `migrations.upgrade` supplies the connection."""

from alembic import context

from db.models import Base

context.configure(connection=context.config.attributes["connection"], target_metadata=Base.metadata)
context.run_migrations()
