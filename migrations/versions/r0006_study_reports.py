"""One report for each study, in versions."""

from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"

INSTANT = sa.DateTime(timezone=True)
KEPT = "id, result_id, deadline, state, failures, error, queued_at, due_at, finished_at"
OPEN_STUDY = "result_id IS NULL AND finished_at IS NULL"

# Each earlier output keeps the facts by which its release judged a correction, so that analysing an archive again
# sends no report that says the same.
STATEMENTS = """
UPDATE outputs SET (patient_id, statement) = (
    SELECT patients.id, {object}(
        'part', CAST(COALESCE(patients.id, 0) AS TEXT),
        'photos', {object}(CAST(images.id AS TEXT), {object}(
            'status', results.status, 'side', COALESCE(results.side, images.stated_side),
            'angle_deg', results.angle_deg, 'suspected', COALESCE(results.suspected, FALSE))),
        'eyes', {json}(CASE WHEN results.side IS NULL OR reports.change IS NULL THEN {object}() ELSE {object}(
            results.side, {object}('alert', CASE WHEN reports.change IN ('narrowed', 'widened') THEN reports.change END)
        ) END))
    FROM reports JOIN results ON results.id = reports.result_id JOIN images ON images.id = results.image_id
    LEFT JOIN patients ON patients.id = images.claimed_patient_id
    WHERE reports.id = outputs.report_id)
"""
# Those that were waiting, and those that speak of a copy which a correction has replaced.
STUDIES = """
INSERT INTO reports (study_id, deadline, revision, state, failures, queued_at, due_at)
SELECT reports.study_id, MAX(CASE WHEN reports.finished_at IS NULL THEN reports.deadline END),
    0, 'pending', 0, :now, :now
FROM reports JOIN results ON results.id = reports.result_id JOIN images ON images.id = results.image_id
WHERE reports.finished_at IS NULL OR images.withdrawn GROUP BY reports.study_id
"""


def upgrade() -> None:
    is_sqlite = op.get_bind().dialect.name == "sqlite"
    op.add_column("outputs", sa.Column("patient_id", sa.Integer()))
    op.add_column("outputs", sa.Column("version", sa.Integer(), nullable=False, server_default="1"))
    op.add_column("outputs", sa.Column("statement", sa.JSON(), nullable=False, server_default="{}"))
    functions = {"object": "json_object", "json": "json"} if is_sqlite else {"object": "json_build_object", "json": ""}
    op.execute(STATEMENTS.format(**functions))
    op.create_index("ix_outputs_patient_id", "outputs", ["patient_id"])

    op.execute(
        "CREATE TABLE old_reports AS SELECT reports.*, images.study_id FROM reports"
        " JOIN results ON results.id = reports.result_id JOIN images ON images.id = results.image_id"
        " WHERE images.study_id IS NOT NULL"  # the others could have no output
    )
    _rebuild_on_sqlite() if is_sqlite else _alter()
    op.drop_table("old_reports")
    op.create_index("ix_reports_study_id", "reports", ["study_id"])
    op.create_index("uq_reports_open_study", "reports", ["study_id"], unique=True, **_where(OPEN_STUDY))
    op.execute(sa.text(STUDIES).bindparams(sa.bindparam("now", datetime.now(UTC), INSTANT)))


def _alter() -> None:
    op.add_column("reports", sa.Column("study_id", sa.Integer()))
    op.add_column("reports", sa.Column("quiet_since", INSTANT))
    op.add_column("reports", sa.Column("revision", sa.Integer(), nullable=False, server_default="0"))
    op.drop_column("reports", "change")
    op.drop_column("reports", "predecessor_id")
    op.execute("UPDATE reports SET study_id = old.study_id FROM old_reports old WHERE old.id = reports.id")
    op.execute("DELETE FROM reports WHERE study_id IS NULL")
    op.alter_column("reports", "study_id", nullable=False)
    op.alter_column("reports", "result_id", nullable=True)
    op.create_foreign_key("fk_reports_study_id", "reports", "studies", ["study_id"], ["id"], ondelete="CASCADE")


def _rebuild_on_sqlite() -> None:
    """Dropping a table deletes the rows that refer to it, so they are saved first, and so is its last id."""
    for table in ("outputs", "deliveries"):
        op.execute(f"CREATE TABLE old_{table} AS SELECT * FROM {table}")
    last_id = op.get_bind().scalar(sa.text("SELECT seq FROM sqlite_sequence WHERE name = 'reports'"))
    op.drop_table("reports")
    op.create_table(
        "reports",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("study_id", sa.Integer(), nullable=False),
        sa.Column("result_id", sa.Integer(), index=True),
        sa.Column("deadline", INSTANT),
        sa.Column("quiet_since", INSTANT),
        sa.Column("revision", sa.Integer(), nullable=False, server_default="0"),
        sa.Column("state", sa.String(20), nullable=False),
        sa.Column("failures", sa.Integer(), nullable=False),
        sa.Column("error", sa.Text()),
        sa.Column("queued_at", INSTANT, nullable=False),
        sa.Column("due_at", INSTANT, nullable=False),
        sa.Column("finished_at", INSTANT),
        sa.ForeignKeyConstraint(["study_id"], ["studies.id"], name="fk_reports_study_id", ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["result_id"], ["results.id"], name="fk_reports_result_id", ondelete="CASCADE"),
        sqlite_autoincrement=True,
    )
    op.execute(f"INSERT INTO sqlite_sequence (name, seq) VALUES ('reports', {last_id or 0})")
    op.execute(f"INSERT INTO reports ({KEPT}, study_id) SELECT {KEPT}, study_id FROM old_reports")
    for table in ("outputs", "deliveries"):
        op.execute(f"INSERT INTO {table} SELECT * FROM old_{table}")
        op.drop_table(f"old_{table}")
    op.create_index("ix_reports_failing", "reports", ["state"], **_where("error IS NOT NULL"))
    op.create_index("ix_reports_state_deadline", "reports", ["state", "deadline"])
    op.create_index("ix_reports_state_id", "reports", ["state", "id"])


def _where(condition: str) -> dict[str, Any]:
    return {"sqlite_where": sa.text(condition), "postgresql_where": sa.text(condition)}
