"""What health, verifying and clearing the store need."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"

# Which instances a commitment named was not kept, so whatever one may have named counts as committed.
LAST_COMMITMENT = "SELECT max(coalesce(finished_at, '9999-01-01')) FROM commitments"


def upgrade() -> None:
    op.create_table(
        "heartbeat",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("problems", sa.JSON(), nullable=False),
        sa.Column("destinations", sa.JSON(), nullable=False),
    )
    op.create_table(
        "verification",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("night", sa.Date()),
        sa.Column("image_id", sa.Integer(), nullable=False),
        sa.Column("output_id", sa.Integer(), nullable=False),
    )
    op.create_table(
        "broken_files",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("image_id", sa.Integer()),
        sa.Column("output_id", sa.Integer()),
        sa.Column("problem", sa.Text(), nullable=False),
        sa.Column("checked_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("accepted", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(["image_id"], ["images.id"], name="fk_broken_files_image_id", ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["output_id"], ["outputs.id"], name="fk_broken_files_output_id", ondelete="CASCADE"),
    )
    for column in ("image_id", "output_id", "checked_at", "accepted"):
        op.create_index(f"ix_broken_files_{column}", "broken_files", [column])

    for table, column in (("images", "committed"), ("outputs", "committed"), ("outputs", "dropped")):
        op.add_column(table, sa.Column(column, sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("outputs", sa.Column("sha256", sa.Text()))
    op.execute(f"UPDATE images SET committed = TRUE WHERE received_at <= ({LAST_COMMITMENT})")
    older = f"SELECT id FROM reports WHERE finished_at <= ({LAST_COMMITMENT})"
    op.execute(f"UPDATE outputs SET committed = TRUE WHERE report_id IN ({older})")
    op.create_index("ix_images_received_at", "images", ["received_at"])
    op.create_index("ix_deliveries_destination_finished_at", "deliveries", ["destination", "finished_at"])
    droppable = sa.text("kind <> 'sr' AND NOT dropped AND NOT committed")
    op.create_index("ix_outputs_droppable", "outputs", ["id"], sqlite_where=droppable, postgresql_where=droppable)
