"""Earlier images are fetched from a queue of their own."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"

# A fetch that was given up has an error and no time at which it is due.
CARRY_OVER = """
INSERT INTO fetches (occasion, patient_id, retrieved, state, failures, error, queued_at, due_at)
SELECT 'new_study', coalesce(merged_into_id, id), 0,
       CASE WHEN priors_due_at IS NULL THEN 'set_aside' ELSE 'pending' END,
       CASE WHEN priors_attempts = 0 AND priors_error IS NOT NULL THEN 1 ELSE priors_attempts END,
       priors_error, first_seen_at, coalesce(priors_due_at, first_seen_at)
FROM patients WHERE priors_due_at IS NOT NULL OR priors_error IS NOT NULL ORDER BY id
"""


def upgrade() -> None:
    op.create_table(
        "fetches",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("occasion", sa.String(20), nullable=False),
        sa.Column("patient_id", sa.Integer()),
        sa.Column("identifier", sa.Text()),
        sa.Column("issuer", sa.Text()),
        sa.Column("since", sa.Date()),
        sa.Column("report_since", sa.Date()),
        sa.Column("retrieved", sa.Integer(), nullable=False),
        sa.Column("awaited", sa.JSON()),
        sa.Column("state", sa.String(20), nullable=False),
        sa.Column("failures", sa.Integer(), nullable=False),
        sa.Column("error", sa.Text()),
        sa.Column("queued_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("due_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("finished_at", sa.DateTime(timezone=True)),
        sa.ForeignKeyConstraint(["patient_id"], ["patients.id"], name="fk_fetches_patient_id", ondelete="CASCADE"),
        sqlite_autoincrement=True,
    )
    failing = sa.text("error IS NOT NULL")
    op.create_index("ix_fetches_failing", "fetches", ["state"], sqlite_where=failing, postgresql_where=failing)
    op.create_index("ix_fetches_patient_id", "fetches", ["patient_id"])
    op.create_index("ix_fetches_state_id", "fetches", ["state", "id"])
    op.execute(CARRY_OVER)
    for index in ("ix_patients_priors_due_at", "ix_patients_priors_failing"):
        op.drop_index(index, "patients")
    for column in ("priors_due_at", "priors_attempts", "priors_error"):
        op.execute(f"ALTER TABLE patients DROP COLUMN {column}")  # rebuilding the table would delete its images
