"""`lesion_measures` names the view on which each class was measured."""

from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    is_sqlite = op.get_bind().dialect.name == "sqlite"
    if is_sqlite:  # PostgreSQL replaces it in place, and so keeps its grants and the views that a site built on it
        op.execute("DROP VIEW lesion_measures")
    op.execute(f"""
        {"CREATE" if is_sqlite else "CREATE OR REPLACE"} VIEW lesion_measures AS
        SELECT p.identifier AS patient_id, NULLIF(p.issuer, '') AS issuer, e.side AS eye, s.uid AS study_uid,
               v.number AS visit_number, v.acquired_on AS visit_date, l.region, l.count, l.area_px, l.field_share,
               l.area_mm2, l.new_count, l.gone_count, photo.fovea_distance_d, r.view
        FROM visit_lesions l
        LEFT JOIN lesions photo ON photo.result_id = l.result_id AND photo.region = l.region
        JOIN results r ON r.id = l.result_id
        JOIN visits v ON v.id = l.visit_id
        JOIN eyes e ON e.id = v.eye_id
        JOIN patients p ON p.id = e.patient_id
        JOIN studies s ON s.id = v.study_id""")
