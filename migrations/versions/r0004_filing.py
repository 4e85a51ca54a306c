"""Corrected, withdrawn and doubtful filings."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

INSTANT = sa.DateTime(timezone=True)
COLUMNS: dict[str, dict[str, Any]] = {
    "patients": {"sex": sa.Text(), "former_names": sa.JSON()},
    "images": {
        **dict.fromkeys(("replaced_by_id", "claimed_patient_id", "claimed_study_id"), sa.Integer()),
        **dict.fromkeys(("claimed_name", "claimed_sex", "claimed_side"), sa.Text()),
        **dict.fromkeys(("claimed_birth_date", "claimed_on"), sa.Date()),
        "claimed_at": INSTANT,
    },
}
CLAIMS = """UPDATE images SET claimed_patient_id = patient_id, claimed_study_id = study_id, claimed_at = acquired_at,
    claimed_on = acquired_on, claimed_side = stated_side"""


def upgrade() -> None:
    _add_to_schema()


def _add_to_schema() -> None:
    for table, columns in COLUMNS.items():
        for name, kind in columns.items():
            op.add_column(table, sa.Column(name, kind))
    op.execute(CLAIMS)
    op.create_index("ix_images_claimed_patient_id", "images", ["claimed_patient_id"])
    replaced = sa.text("replaced_by_id IS NOT NULL")
    op.create_index(
        "ix_images_replaced_by_id", "images", ["replaced_by_id"], sqlite_where=replaced, postgresql_where=replaced
    )
    note = sa.ForeignKey("images.id", name="fk_rejections_note_id", ondelete="CASCADE")
    op.create_table(
        "rejections",
        sa.Column("sop_instance_uid", sa.Text(), primary_key=True),
        sa.Column("note_id", sa.Integer(), note, primary_key=True, index=True),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("actor", sa.Text(), nullable=False),
    )
    op.create_table(
        "erasures", sa.Column("digest", sa.Text(), primary_key=True), sa.Column("at", INSTANT, nullable=False)
    )
    op.create_table(
        "data_folder", sa.Column("token", sa.Text(), primary_key=True), sa.Column("path", sa.Text(), nullable=False)
    )
