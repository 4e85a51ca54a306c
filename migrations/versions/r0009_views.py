"""The views that docs/database.md documents."""

import re

from alembic import op

revision = "0009"
down_revision = "0008"

_AGE = "CAST(ROUND(DAYS({}.acquired_on, p.birth_date) / 365.25, 3) AS DOUBLE PRECISION) AS age_years"
_ON_A_PROMPT = "d.kind IN ('confirm', 'dismiss') AND d.value ->> 'concern' IN ('urgent', 'review')"
_STANDING = "d.undone_at IS NULL ORDER BY d.id DESC LIMIT 1"

VIEWS = {
    "image_measures": f"""
        SELECT p.identifier AS patient_id, NULLIF(p.issuer, '') AS issuer, s.uid AS study_uid, i.sop_instance_uid,
               i.acquired_on AS visit_date, r.side AS eye, r.kind, r.status, r.reason, r.angle_deg,
               r.superior_angle_deg, r.inferior_angle_deg, r.fovea_line_angle_deg, r.artery_angle_deg,
               r.parabola_openness, r.superior_parabola_openness, r.inferior_parabola_openness, r.area_d2,
               r.slope_variation_deg, r.superior_width_d, r.inferior_width_d, r.superior_tortuosity,
               r.inferior_tortuosity, r.suspected, r.score, r.fingerprint, r.attention, r.attention_reason, r.grade,
               r.maculopathy, r.crae_d, r.crve_d, r.avr, r.density, r.fractal_dimension, r.artery_tortuosity,
               r.vein_tortuosity, r.corrected, {_AGE.format("i")}, p.sex, i.device AS camera, r.view, r.quality,
               r.width, r.height, r.disc_x, r.disc_y, r.fovea_x, r.fovea_y,
               CASE WHEN r.fovea_x IS NOT NULL THEN r.fovea_estimated END AS fovea_estimated,
               EXISTS (SELECT 1 FROM visit_photos f WHERE f.result_id = r.id AND f.misfiled IS NOT NULL) AS misfiled,
               i.identity_doubt IS NOT NULL AS identity_in_doubt,
               (SELECT d.kind FROM decisions d
                WHERE d.image_id = i.id AND {_ON_A_PROMPT} AND {_STANDING}) AS review,
               (SELECT CAST(d.value ->> 'grade' AS INTEGER) FROM decisions d
                WHERE d.image_id = i.id AND d.kind = 'grade' AND {_STANDING}) AS reviewer_grade,
               i.patient_id AS patient_key, r.id AS result_key
        FROM results r
        JOIN images i ON i.id = r.image_id
        LEFT JOIN patients p ON p.id = i.patient_id
        LEFT JOIN studies s ON s.id = i.study_id
        WHERE r.superseded_at IS NULL AND NOT i.withdrawn""",
    "image_lesions": """
        SELECT m.patient_id, m.issuer, m.study_uid, m.sop_instance_uid, m.visit_date, m.eye, m.misfiled, l.region,
               l.count, l.area_px, l.field_share, l.area_mm2, l.fovea_distance_d, l.fovea_distance_mm, m.result_key
        FROM image_measures m
        JOIN lesions l ON l.result_id = m.result_key""",
    "visit_measures": f"""
        SELECT p.identifier AS patient_id, NULLIF(p.issuer, '') AS issuer, e.side AS eye, s.uid AS study_uid,
               v.number AS visit_number, v.acquired_on AS visit_date, v.photos, v.angle_deg, v.change, v.change_deg,
               v.change_from_previous_deg, v.reason, v.mismatch, v.suspected, v.score, v.threshold_deg, v.veins,
               v.baseline_on, v.attention, v.attention_reason, v.grade, v.maculopathy, v.progressed, v.graded_by,
               v.verified_by, v.crae_d, v.crve_d, v.avr, v.density, v.fractal_dimension, v.artery_tortuosity,
               v.vein_tortuosity, {_AGE.format("v")}, p.sex, i.device AS camera, r.kind, r.view, r.quality,
               CASE WHEN r.fovea_x IS NOT NULL THEN r.fovea_estimated END AS fovea_estimated, r.corrected,
               r.fingerprint,
               (SELECT d.kind FROM visit_photos f
                JOIN results own ON own.id = f.result_id
                JOIN decisions d ON d.image_id = own.image_id
                WHERE f.visit_id = v.id AND {_ON_A_PROMPT} AND {_STANDING}) AS review,
               e.patient_id AS patient_key, v.id AS visit_key, r.id AS result_key
        FROM visits v
        JOIN eyes e ON e.id = v.eye_id
        JOIN patients p ON p.id = e.patient_id
        JOIN studies s ON s.id = v.study_id
        LEFT JOIN visit_photos shown
            ON shown.visit_id = v.id AND shown.result_id = v.result_id AND shown.misfiled IS NULL
        LEFT JOIN results r ON r.id = shown.result_id
        LEFT JOIN images i ON i.id = r.image_id""",
    "lesion_measures": """
        SELECT p.identifier AS patient_id, NULLIF(p.issuer, '') AS issuer, e.side AS eye, s.uid AS study_uid,
               v.number AS visit_number, v.acquired_on AS visit_date, l.region, l.count, l.area_px, l.field_share,
               l.area_mm2, l.new_count, l.gone_count, photo.fovea_distance_d
        FROM visit_lesions l
        LEFT JOIN lesions photo ON photo.result_id = l.result_id AND photo.region = l.region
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
    is_sqlite = op.get_bind().dialect.name == "sqlite"
    days = r"(julianday(\1) - julianday(\2))" if is_sqlite else r"(\1 - \2)"
    for name, query in VIEWS.items():
        query = re.sub(r"DAYS\((\S+), (\S+)\)", days, query)
        if is_sqlite:  # which has this operator only since 3.38
            query = re.sub(r"(\w+\.value) ->> '(\w+)'", r"json_extract(\1, '$.\2')", query)
        op.execute(f"CREATE VIEW {name} AS {query}")
