"""The views that docs/database.md documents."""

import re

from alembic import op

revision = "0009"
down_revision = "0008"

VIEWS = {
    "image_measures": """
        SELECT p.identifier AS patient_id, NULLIF(p.issuer, '') AS issuer, s.uid AS study_uid, i.sop_instance_uid,
               i.acquired_on AS visit_date, r.side AS eye, r.kind, r.status, r.reason, r.angle_deg,
               r.superior_angle_deg, r.inferior_angle_deg, r.fovea_line_angle_deg, r.artery_angle_deg,
               r.parabola_openness, r.superior_parabola_openness, r.inferior_parabola_openness, r.area_d2,
               r.slope_variation_deg, r.superior_width_d, r.inferior_width_d, r.superior_tortuosity,
               r.inferior_tortuosity, r.suspected, r.score, r.fingerprint, r.attention, r.attention_reason, r.grade,
               r.maculopathy, r.crae_d, r.crve_d, r.avr, r.density, r.fractal_dimension, r.artery_tortuosity,
               r.vein_tortuosity, r.corrected
        FROM results r
        JOIN images i ON i.id = r.image_id
        LEFT JOIN patients p ON p.id = i.patient_id
        LEFT JOIN studies s ON s.id = i.study_id
        WHERE r.superseded_at IS NULL AND NOT i.withdrawn""",
    "visit_measures": """
        SELECT p.identifier AS patient_id, NULLIF(p.issuer, '') AS issuer, e.side AS eye, s.uid AS study_uid,
               v.number AS visit_number, v.acquired_on AS visit_date, v.photos, v.angle_deg, v.change, v.change_deg,
               v.change_from_previous_deg, v.reason, v.mismatch, v.suspected, v.score, v.threshold_deg, v.veins,
               v.baseline_on, v.attention, v.attention_reason, v.grade, v.maculopathy, v.progressed, v.graded_by,
               v.verified_by, v.crae_d, v.crve_d, v.avr, v.density, v.fractal_dimension, v.artery_tortuosity,
               v.vein_tortuosity
        FROM visits v
        JOIN eyes e ON e.id = v.eye_id
        JOIN patients p ON p.id = e.patient_id
        JOIN studies s ON s.id = v.study_id""",
    "lesion_measures": """
        SELECT p.identifier AS patient_id, NULLIF(p.issuer, '') AS issuer, e.side AS eye, s.uid AS study_uid,
               v.number AS visit_number, v.acquired_on AS visit_date, l.region, l.count, l.area_px, l.field_share,
               l.area_mm2, l.new_count, l.gone_count
        FROM visit_lesions l
        JOIN visits v ON v.id = l.visit_id
        JOIN eyes e ON e.id = v.eye_id
        JOIN patients p ON p.id = e.patient_id
        JOIN studies s ON s.id = v.study_id""",
    "eye_trends": """
        SELECT p.identifier AS patient_id, NULLIF(p.issuer, '') AS issuer, e.side AS eye, e.visit_count,
               e.last_visit_on, e.baseline_on, e.baseline_angle_deg, e.latest_on, e.latest_angle_deg, e.change,
               e.change_deg, e.slope_deg_per_year, e.slope_low, e.slope_high, e.suspected, e.mismatch,
               e.attention, e.attention_reason, e.grade, e.maculopathy
        FROM eyes e
        JOIN patients p ON p.id = e.patient_id""",
    "patient_audit": """
        SELECT p.identifier AS patient_id, NULLIF(p.issuer, '') AS issuer, named.identifier AS recorded_as,
               a.id AS entry, a.at, a.actor, a.action, a.detail
        FROM patients p
        JOIN patients named ON named.id = p.id OR named.merged_into_id = p.id
        JOIN audit a ON a.patient_id = named.id""",
    "reviewer_decisions": """
        SELECT p.identifier AS patient_id, NULLIF(p.issuer, '') AS issuer, s.uid AS study_uid, i.sop_instance_uid,
               d.kind AS decision, d.value ->> 'concern' AS concern, CAST(d.value ->> 'grade' AS INTEGER) AS grade,
               CAST(d.value ->> 'machine_grade' AS INTEGER) AS machine_grade, d.note, d.actor, d.at AS decided_at,
               d.undone_at
        FROM decisions d
        JOIN images i ON i.id = d.image_id
        LEFT JOIN patients p ON p.id = i.patient_id
        LEFT JOIN studies s ON s.id = i.study_id""",
    "overrulings": """
        SELECT SUBSTR(CAST(decided_at AS TEXT), 1, 7) AS month, COALESCE(concern, decision) AS finding,
               COUNT(*) AS reviewed,
               SUM(CASE WHEN decision = 'confirm' OR grade = machine_grade THEN 0 ELSE 1 END) AS overruled
        FROM reviewer_decisions
        WHERE undone_at IS NULL AND decision IN ('confirm', 'dismiss', 'grade', 'trace')
        GROUP BY 1, 2""",
}


def upgrade() -> None:
    for name, query in VIEWS.items():
        if op.get_bind().dialect.name == "sqlite":  # which has this operator only since 3.38
            query = re.sub(r"(\w+\.value) ->> '(\w+)'", r"json_extract(\1, '$.\2')", query)
        op.execute(f"CREATE VIEW {name} AS {query}")
