"""The tables."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def _where(condition: str) -> dict[str, Any]:
    return {"sqlite_where": sa.text(condition), "postgresql_where": sa.text(condition)}


def _owner(table: str, column: str, target: str) -> sa.ForeignKeyConstraint:
    return sa.ForeignKeyConstraint([column], [f"{target}.id"], name=f"fk_{table}_{column}", ondelete="CASCADE")


def upgrade() -> None:
    op.create_table(
        "audit",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("actor", sa.Text(), nullable=False),
        sa.Column("action", sa.String(20), nullable=False),
        sa.Column("patient_id", sa.Integer()),
        sa.Column("detail", sa.Text(), nullable=False),
    )
    op.create_index("ix_audit_at", "audit", ["at"])
    op.create_index("ix_audit_patient_id", "audit", ["patient_id"])
    op.create_table(
        "commitments",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("transaction_uid", sa.Text(), nullable=False),
        sa.Column("sender", sa.Text(), nullable=False),
        sa.Column("address", sa.Text(), nullable=False),
        sa.Column("instances", sa.JSON(), nullable=False),
        sa.Column("state", sa.String(20), nullable=False),
        sa.Column("failures", sa.Integer(), nullable=False),
        sa.Column("error", sa.Text()),
        sa.Column("queued_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("due_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("finished_at", sa.DateTime(timezone=True)),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_commitments_failing", "commitments", ["state"], **_where("error IS NOT NULL"))
    op.create_index("ix_commitments_state_id", "commitments", ["state", "id"])
    op.create_table(
        "patients",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("identifier", sa.Text(), nullable=False),
        sa.Column("issuer", sa.Text(), nullable=False),
        sa.Column("name", sa.Text()),
        sa.Column("search_name", sa.Text(), nullable=False),
        sa.Column("birth_date", sa.Date()),
        sa.Column("first_seen_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("merged_into_id", sa.Integer()),
        sa.Column("priors_due_at", sa.DateTime(timezone=True)),
        sa.Column("priors_attempts", sa.Integer(), nullable=False),
        sa.Column("priors_error", sa.Text()),
        _owner("patients", "merged_into_id", "patients"),
        sa.UniqueConstraint("identifier", "issuer", name="uq_patients_identifier_issuer"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_patients_merged_into_id", "patients", ["merged_into_id"])
    op.create_index("ix_patients_priors_due_at", "patients", ["priors_due_at"], **_where("priors_due_at IS NOT NULL"))
    op.create_index("ix_patients_priors_failing", "patients", ["id"], **_where("priors_error IS NOT NULL"))
    op.create_index("ix_patients_search_name", "patients", ["search_name"])
    op.create_table(
        "studies",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("uid", sa.Text(), nullable=False),
        sa.Column("accession_number", sa.Text()),
        sa.UniqueConstraint("uid", name="uq_studies_uid"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "images",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("sha256", sa.Text(), nullable=False),
        sa.Column("size_bytes", sa.BigInteger(), nullable=False),
        sa.Column("patient_id", sa.Integer()),
        sa.Column("study_id", sa.Integer()),
        sa.Column("series_uid", sa.Text(), nullable=False),
        sa.Column("sop_class_uid", sa.Text(), nullable=False),
        sa.Column("sop_instance_uid", sa.Text(), nullable=False),
        sa.Column("uid_conflict", sa.Boolean(), nullable=False),
        sa.Column("acquired_at", sa.DateTime(timezone=True)),
        sa.Column("acquired_on", sa.Date()),
        sa.Column("stated_side", sa.Text()),
        sa.Column("device", sa.Text()),
        sa.Column("skip_reason", sa.Text()),
        sa.Column("origin", sa.String(20), nullable=False),
        sa.Column("sender", sa.Text()),
        sa.Column("wants_report", sa.Boolean(), nullable=False),
        sa.Column("received_at", sa.DateTime(timezone=True), nullable=False),
        _owner("images", "patient_id", "patients"),
        sa.ForeignKeyConstraint(["study_id"], ["studies.id"], name="fk_images_study_id"),
        sa.UniqueConstraint("sha256", name="uq_images_sha256"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_images_patient_id", "images", ["patient_id"])
    op.create_index("ix_images_skipped", "images", ["id"], **_where("skip_reason IS NOT NULL"))
    op.create_index("ix_images_sop_instance_uid", "images", ["sop_instance_uid"])
    op.create_index("ix_images_study_id", "images", ["study_id"])
    op.create_index("ix_images_uid_conflict", "images", ["uid_conflict"])
    op.create_table(
        "results",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("image_id", sa.Integer(), nullable=False),
        sa.Column("fingerprint", sa.Text(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("superseded_at", sa.DateTime(timezone=True)),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text()),
        sa.Column("kind", sa.Text()),
        sa.Column("side", sa.Text()),
        sa.Column("frame", sa.Integer()),
        sa.Column("width", sa.Integer()),
        sa.Column("height", sa.Integer()),
        sa.Column("disc_x", sa.Double()),
        sa.Column("disc_y", sa.Double()),
        sa.Column("fovea_x", sa.Double()),
        sa.Column("fovea_y", sa.Double()),
        sa.Column("fovea_estimated", sa.Boolean(), nullable=False),
        sa.Column("angle_deg", sa.Double()),
        sa.Column("superior_angle_deg", sa.Double()),
        sa.Column("inferior_angle_deg", sa.Double()),
        sa.Column("fovea_line_angle_deg", sa.Double()),
        sa.Column("artery_angle_deg", sa.Double()),
        sa.Column("parabola_openness", sa.Double()),
        sa.Column("superior_parabola_openness", sa.Double()),
        sa.Column("inferior_parabola_openness", sa.Double()),
        sa.Column("area_d2", sa.Double()),
        sa.Column("slope_variation_deg", sa.Double()),
        sa.Column("superior_width_d", sa.Double()),
        sa.Column("inferior_width_d", sa.Double()),
        sa.Column("superior_tortuosity", sa.Double()),
        sa.Column("inferior_tortuosity", sa.Double()),
        sa.Column("suspected", sa.Boolean()),
        sa.Column("score", sa.Double()),
        _owner("results", "image_id", "images"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_results_created_at_status", "results", ["created_at", "status"])
    op.create_index("ix_results_current_fingerprint", "results", ["fingerprint"], **_where("superseded_at IS NULL"))
    op.create_index("ix_results_image_id", "results", ["image_id"])
    op.create_index("ix_results_superseded_at", "results", ["superseded_at"], **_where("superseded_at IS NOT NULL"))
    op.create_index(
        "ix_results_unmeasured", "results", ["id"], **_where("superseded_at IS NULL AND reason IS NOT NULL")
    )
    op.create_index("uq_results_current", "results", ["image_id"], unique=True, **_where("superseded_at IS NULL"))
    op.create_table(
        "runs",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("image_id", sa.Integer(), nullable=False),
        sa.Column("priority", sa.Integer(), nullable=False),
        sa.Column("state", sa.String(20), nullable=False),
        sa.Column("failures", sa.Integer(), nullable=False),
        sa.Column("error", sa.Text()),
        sa.Column("queued_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("due_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("finished_at", sa.DateTime(timezone=True)),
        _owner("runs", "image_id", "images"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_runs_failing", "runs", ["state"], **_where("error IS NOT NULL"))
    op.create_index("ix_runs_image_id", "runs", ["image_id"])
    op.create_index("ix_runs_state_priority_id", "runs", ["state", "priority", "id"])
    op.create_index("uq_runs_open", "runs", ["image_id"], unique=True, **_where("finished_at IS NULL"))
    op.create_table(
        "comparisons",
        sa.Column("reference_id", sa.Integer(), nullable=False),
        sa.Column("result_id", sa.Integer(), nullable=False),
        sa.Column("reason", sa.Text()),
        sa.Column("same_eye", sa.Boolean(), nullable=False),
        sa.Column("transform", sa.JSON(none_as_null=True)),
        _owner("comparisons", "reference_id", "results"),
        _owner("comparisons", "result_id", "results"),
        sa.PrimaryKeyConstraint("reference_id", "result_id", name="pk_comparisons"),
    )
    op.create_index("ix_comparisons_result_id", "comparisons", ["result_id"])
    op.create_table(
        "details",
        sa.Column("result_id", sa.Integer(), nullable=False),
        sa.Column("signature", sa.LargeBinary()),
        sa.Column("preview", sa.LargeBinary()),
        sa.Column("geometry", sa.JSON(), nullable=False),
        _owner("details", "result_id", "results"),
        sa.PrimaryKeyConstraint("result_id", name="pk_details"),
    )
    op.create_table(
        "eyes",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("patient_id", sa.Integer(), nullable=False),
        sa.Column("side", sa.Text(), nullable=False),
        sa.Column("outdated", sa.Boolean(), nullable=False),
        sa.Column("fingerprint", sa.Text()),
        sa.Column("reference_id", sa.Integer()),
        sa.Column("visit_count", sa.Integer(), nullable=False),
        sa.Column("last_visit_on", sa.Date()),
        sa.Column("baseline_on", sa.Date()),
        sa.Column("baseline_angle_deg", sa.Double()),
        sa.Column("latest_on", sa.Date()),
        sa.Column("latest_angle_deg", sa.Double()),
        sa.Column("change", sa.String(20)),
        sa.Column("change_deg", sa.Double()),
        sa.Column("slope_deg_per_year", sa.Double()),
        sa.Column("slope_low", sa.Double()),
        sa.Column("slope_high", sa.Double()),
        sa.Column("suspected", sa.Boolean()),
        sa.Column("mismatch", sa.Boolean(), nullable=False),
        _owner("eyes", "patient_id", "patients"),
        sa.ForeignKeyConstraint(["reference_id"], ["results.id"], name="fk_eyes_reference_id", ondelete="SET NULL"),
        sa.UniqueConstraint("patient_id", "side", name="uq_eyes_patient_id_side"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_eyes_change_last_visit_on", "eyes", ["change", "last_visit_on"])
    op.create_index(
        "ix_eyes_flagged", "eyes", ["last_visit_on"], **_where("(change = 'narrowed' OR suspected OR mismatch)")
    )
    op.create_index("ix_eyes_mismatch_last_visit_on", "eyes", ["mismatch", "last_visit_on"])
    op.create_index("ix_eyes_outdated", "eyes", ["outdated"])
    op.create_index("ix_eyes_reference_id", "eyes", ["reference_id"])
    op.create_index("ix_eyes_suspected_last_visit_on", "eyes", ["suspected", "last_visit_on"])
    op.create_table(
        "lesions",
        sa.Column("result_id", sa.Integer(), nullable=False),
        sa.Column("fovea_distance_d", sa.Double()),
        sa.Column("fovea_distance_mm", sa.Double()),
        sa.Column("perimeter_px", sa.Double()),
        sa.Column("perimeter_mm", sa.Double()),
        sa.Column("circularity", sa.Double()),
        sa.Column("region", sa.Text(), nullable=False),
        sa.Column("count", sa.Integer(), nullable=False),
        sa.Column("area_px", sa.Integer(), nullable=False),
        sa.Column("field_share", sa.Double(), nullable=False),
        sa.Column("area_mm2", sa.Double()),
        _owner("lesions", "result_id", "results"),
        sa.PrimaryKeyConstraint("result_id", "region", name="pk_lesions"),
    )
    op.create_table(
        "reports",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("result_id", sa.Integer(), nullable=False),
        sa.Column("deadline", sa.DateTime(timezone=True)),
        sa.Column("change", sa.String(20)),
        sa.Column("predecessor_id", sa.Integer()),
        sa.Column("state", sa.String(20), nullable=False),
        sa.Column("failures", sa.Integer(), nullable=False),
        sa.Column("error", sa.Text()),
        sa.Column("queued_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("due_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("finished_at", sa.DateTime(timezone=True)),
        sa.ForeignKeyConstraint(
            ["predecessor_id"], ["reports.id"], name="fk_reports_predecessor_id", ondelete="SET NULL"
        ),
        _owner("reports", "result_id", "results"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_reports_failing", "reports", ["state"], **_where("error IS NOT NULL"))
    op.create_index("ix_reports_predecessor_id", "reports", ["predecessor_id"])
    op.create_index("ix_reports_result_id", "reports", ["result_id"])
    op.create_index("ix_reports_state_deadline", "reports", ["state", "deadline"])
    op.create_index("ix_reports_state_id", "reports", ["state", "id"])
    op.create_table(
        "outputs",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("report_id", sa.Integer(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("file_name", sa.Text(), nullable=False),
        sa.Column("series_uid", sa.Text(), nullable=False),
        sa.Column("sop_class_uid", sa.Text(), nullable=False),
        sa.Column("sop_instance_uid", sa.Text(), nullable=False),
        sa.Column("transfer_syntax_uid", sa.Text(), nullable=False),
        _owner("outputs", "report_id", "reports"),
        sa.UniqueConstraint("sop_instance_uid", name="uq_outputs_sop_instance_uid"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_outputs_report_id", "outputs", ["report_id"])
    op.create_table(
        "visits",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("eye_id", sa.Integer(), nullable=False),
        sa.Column("study_id", sa.Integer(), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("acquired_on", sa.Date()),
        sa.Column("result_id", sa.Integer(), nullable=False),
        sa.Column("photos", sa.Integer(), nullable=False),
        sa.Column("angle_deg", sa.Double()),
        sa.Column("change", sa.String(20), nullable=False),
        sa.Column("change_deg", sa.Double()),
        sa.Column("change_from_previous_deg", sa.Double()),
        sa.Column("reason", sa.Text()),
        sa.Column("mismatch", sa.Boolean(), nullable=False),
        sa.Column("suspected", sa.Boolean()),
        sa.Column("score", sa.Double()),
        _owner("visits", "eye_id", "eyes"),
        _owner("visits", "result_id", "results"),
        _owner("visits", "study_id", "studies"),
        sa.UniqueConstraint("eye_id", "study_id", name="uq_visits_eye_id_study_id"),
    )
    op.create_index("ix_visits_change_acquired_on", "visits", ["change", "acquired_on"])
    op.create_index("ix_visits_result_id", "visits", ["result_id"])
    op.create_index("ix_visits_study_id", "visits", ["study_id"])
    op.create_table(
        "deliveries",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("output_id", sa.Integer(), nullable=False),
        sa.Column("destination", sa.Text(), nullable=False),
        sa.Column("state", sa.String(20), nullable=False),
        sa.Column("failures", sa.Integer(), nullable=False),
        sa.Column("error", sa.Text()),
        sa.Column("queued_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("due_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("finished_at", sa.DateTime(timezone=True)),
        _owner("deliveries", "output_id", "outputs"),
        sa.UniqueConstraint("output_id", "destination", name="uq_deliveries_output_id_destination"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_deliveries_failing", "deliveries", ["state"], **_where("error IS NOT NULL"))
    op.create_index(
        "ix_deliveries_state_destination_failures_id", "deliveries", ["state", "destination", "failures", "id"]
    )
    op.create_table(
        "visit_lesions",
        sa.Column("visit_id", sa.Integer(), nullable=False),
        sa.Column("result_id", sa.Integer(), nullable=False),
        sa.Column("region", sa.Text(), nullable=False),
        sa.Column("count", sa.Integer(), nullable=False),
        sa.Column("area_px", sa.Integer(), nullable=False),
        sa.Column("field_share", sa.Double(), nullable=False),
        sa.Column("area_mm2", sa.Double()),
        _owner("visit_lesions", "result_id", "results"),
        _owner("visit_lesions", "visit_id", "visits"),
        sa.PrimaryKeyConstraint("visit_id", "region", name="pk_visit_lesions"),
    )
    op.create_index("ix_visit_lesions_result_id", "visit_lesions", ["result_id"])
