"""Grades, vessel measures, paired changes, people's decisions and the worklist."""

from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

INSTANT = sa.DateTime(timezone=True)
VESSELS: dict[str, Any] = dict.fromkeys(
    ("crae_d", "crve_d", "avr", "density", "fractal_dimension", "artery_tortuosity", "vein_tortuosity"), sa.Double()
)
FINDINGS = {"attention": sa.Text(), "attention_reason": sa.Text(), "grade": sa.Integer(), "maculopathy": sa.Boolean()}
COLUMNS: dict[str, dict[str, Any]] = {
    "images": {"identity_doubt": sa.Text()},
    "results": {
        **FINDINGS,
        **VESSELS,
        **dict.fromkeys(("view", "uncertain_veins", "single_vein"), sa.Text()),
        **dict.fromkeys(("single_vein_angle_deg", "quality"), sa.Double()),
    },
    "visits": {
        **FINDINGS,
        **VESSELS,
        **dict.fromkeys(("threshold_deg", "slope_deg_per_year", "slope_low", "slope_high"), sa.Double()),
        **dict.fromkeys(("veins", "graded_by", "verified_by", "verification", "lesions_compared"), sa.Text()),
        "baseline_on": sa.Date(),
        "progressed": sa.Boolean(),
        "verified_at": INSTANT,
    },
    "visit_lesions": {"new_count": sa.Integer(), "gone_count": sa.Integer()},
    "eyes": {**FINDINGS, "refresh_at": INSTANT},
}
FLAGS = {"images": ["withdrawn"], "results": ["corrected", "vein_hidden", "macula_readable"]}

PHOTOS_OF_VISITS = """
    FROM visits v
    JOIN eyes e ON e.id = v.eye_id
    JOIN images i ON i.patient_id = e.patient_id AND i.study_id = v.study_id
    JOIN results r ON r.image_id = i.id AND r.superseded_at IS NULL AND COALESCE(r.side, i.stated_side) = e.side
        AND r.status IN ('measured', 'ungradable')"""
RAISE = (
    "INSERT INTO work_items (image_id, side, of_eye, concern, level, rank, age, reason, taken_on, raised_at, lapsed)"
)
CARRY_OVER = [
    "UPDATE visits SET threshold_deg = 4, veins = 'both' WHERE change_deg IS NOT NULL",
    """UPDATE visits SET baseline_on = (SELECT baseline_on FROM eyes WHERE eyes.id = visits.eye_id)
       WHERE change <> 'not_comparable'""",
    "UPDATE visits SET attention = 'review', attention_reason = 'Retinopathy is suspected.' WHERE suspected",
    "UPDATE eyes SET attention = 'review', attention_reason = 'Retinopathy is suspected.' WHERE suspected",
    f"""INSERT INTO visit_photos (visit_id, result_id, counted, raised, misfiled)
        SELECT v.id, r.id, r.angle_deg IS NOT NULL AND NOT v.mismatch, COALESCE(r.suspected, FALSE),
               CASE WHEN v.mismatch THEN v.reason WHEN r.side IS NULL THEN r.reason END {PHOTOS_OF_VISITS}""",
    f"""{RAISE} SELECT r.image_id, e.side, TRUE, 'narrowed', -v.change_deg, 1, 1, 'The arcade has narrowed.',
               v.acquired_on, :now, FALSE
        FROM eyes e JOIN visits v ON v.eye_id = e.id JOIN results r ON r.id = v.result_id
        WHERE e.change = 'narrowed'
            AND v.number = (SELECT MAX(number) FROM visits WHERE eye_id = e.id AND change = 'narrowed')""",
    f"""{RAISE} SELECT MAX(i.id), e.side, TRUE, 'review', 10, 3, 1, 'Retinopathy is suspected.',
               v.acquired_on, :now, FALSE
        {PHOTOS_OF_VISITS}
        WHERE e.suspected AND r.suspected
            AND v.number = (SELECT MAX(number) FROM visits WHERE eye_id = e.id AND suspected)
        GROUP BY v.id, e.side, v.acquired_on""",
    f"""{RAISE} SELECT r.image_id, e.side, FALSE, 'misfiled', 0, 6, 1, v.reason, v.acquired_on, :now, FALSE
        FROM eyes e JOIN visits v ON v.eye_id = e.id JOIN results r ON r.id = v.result_id
        WHERE e.mismatch AND v.mismatch""",
    f"""{RAISE} SELECT i.id, r.side, FALSE, 'not_filed', 10, 3, 1,
               'It lacks a patient ID, a study, a side or a date. Retinopathy is suspected.', i.acquired_on, :now, FALSE
        FROM images i JOIN results r ON r.image_id = i.id AND r.superseded_at IS NULL
        WHERE r.suspected AND (i.patient_id IS NULL OR i.study_id IS NULL OR i.acquired_on IS NULL
            OR COALESCE(r.side, i.stated_side) IS NULL)""",
]


def _owner(table: str, column: str, target: str, **options: Any) -> sa.Column[int]:
    key = sa.ForeignKey(f"{target}.id", name=f"fk_{table}_{column}", ondelete="CASCADE")
    return sa.Column(column, sa.Integer(), key, nullable=False, **options)


def _required(**types: Any) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name, kind in types.items()]


def upgrade() -> None:
    for view in ("image_measures", "visit_measures", "lesion_measures", "eye_trends"):
        op.execute(f"DROP VIEW {view}")
    for index in ("flagged", *(f"{name}_last_visit_on" for name in ("change", "suspected", "mismatch"))):
        op.drop_index(f"ix_eyes_{index}", "eyes")
    for table, columns in COLUMNS.items():
        for name, kind in columns.items():
            op.add_column(table, sa.Column(name, kind))
    for table, names in FLAGS.items():
        for name in names:
            op.add_column(table, sa.Column(name, sa.Boolean(), nullable=False, server_default=sa.false()))
    op.drop_table("comparisons")  # only a memory of registrations, which held no change
    op.create_table(
        "comparisons",
        _owner("comparisons", "reference_id", "results", primary_key=True),
        _owner("comparisons", "result_id", "results", primary_key=True, index=True),
        sa.Column("same_eye", sa.Boolean()),
        *(sa.Column(name, sa.Text()) for name in ("reason", "veins")),
        *(sa.Column(name, sa.Double()) for name in ("change_deg", "threshold_deg", "noise_sd_deg")),
        *_required(follows_own_trace=sa.Boolean(), paired=sa.JSON()),
    )
    op.create_table(
        "visit_photos",
        _owner("visit_photos", "visit_id", "visits", primary_key=True),
        _owner("visit_photos", "result_id", "results", primary_key=True, index=True),
        *_required(counted=sa.Boolean(), raised=sa.Boolean()),
        sa.Column("misfiled", sa.Text()),
        sa.Column("reference_id", sa.Integer()),
    )
    op.create_table(
        "decisions",
        sa.Column("id", sa.Integer(), primary_key=True),
        _owner("decisions", "image_id", "images", index=True),
        *_required(kind=sa.String(20), value=sa.JSON(), actor=sa.Text(), at=INSTANT),
        sa.Column("note", sa.Text()),
        sa.Column("undone_at", INSTANT),
        sa.Column("undone_by", sa.Text()),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "work_items",
        sa.Column("id", sa.Integer(), primary_key=True),
        _owner("work_items", "image_id", "images", index=True),
        sa.Column("side", sa.Text()),
        *_required(of_eye=sa.Boolean(), concern=sa.String(20), level=sa.Double(), rank=sa.Integer(), age=sa.Integer()),
        *_required(reason=sa.Text(), raised_at=INSTANT, lapsed=sa.Boolean()),
        sa.Column("taken_on", sa.Date()),
        sqlite_autoincrement=True,
    )
    for keys in (["age", "rank", "raised_at", "id", "concern", "taken_on"], ["concern", "age", "taken_on"]):
        op.create_index(f"ix_work_items_{'_'.join(keys)}", "work_items", keys)
    now = sa.bindparam("now", datetime.now(UTC), INSTANT)
    for statement in CARRY_OVER:
        op.execute(sa.text(statement).bindparams(now) if ":now" in statement else statement)
