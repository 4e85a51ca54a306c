"""Corrected, withdrawn and doubtful filings. What is stored is filed as it would be if it arrived today.

It reads one header for each patient, and the files of the few images that need it. One that is lost leaves its rows
as they are.
"""

import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from alembic import context, op

from daemon.dicom.header import Header, read_header
from daemon.dicom.rejection import note_in
from daemon.exceptions import BadFile
from daemon.ingest.duplicates import Likeness, read_content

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
MOST_COMPARED = 8
KEY_OBJECT = "1.2.840.10008.5.1.4.1.1.88.59"


def upgrade() -> None:
    _add_to_schema()
    _undate_the_future()
    _replace_corrected_copies()
    _apply_rejection_notes()
    _recall_merged_ids()
    _read_sexes()
    _split_lists_in_audit()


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
    op.create_table(
        "rejections",
        sa.Column("sop_instance_uid", sa.Text(), primary_key=True),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("actor", sa.Text(), nullable=False),
    )
    op.create_table(
        "erasures", sa.Column("digest", sa.Text(), primary_key=True), sa.Column("at", INSTANT, nullable=False)
    )
    op.create_table(
        "data_folder", sa.Column("token", sa.Text(), primary_key=True), sa.Column("path", sa.Text(), nullable=False)
    )


def _run(statement: str, **values: Any) -> sa.CursorResult[*tuple[Any, ...]]:
    """`:now` is bound where it occurs."""
    query = sa.text(statement)
    if ":now" in statement:
        query = query.bindparams(sa.bindparam("now", datetime.now(UTC), INSTANT))
    return op.get_bind().execute(query, values)


def _path(sha256: str) -> Path:
    return Path(context.config.attributes["data_dir"], "images", sha256[:2], f"{sha256}.dcm")


def _header(sha256: str) -> Header | None:
    try:
        return read_header(_path(sha256), UTC)
    except (OSError, BadFile):
        return None


def _changed(image_id: int) -> None:
    _run(
        "UPDATE eyes SET outdated = TRUE WHERE patient_id = (SELECT patient_id FROM images WHERE id = :id)", id=image_id
    )


def _withdraw(image_id: int) -> None:
    _run("UPDATE images SET withdrawn = TRUE WHERE id = :id", id=image_id)
    _run("DELETE FROM work_items WHERE image_id = :id", id=image_id)
    _changed(image_id)


def _undate_the_future() -> None:
    later = sa.text("SELECT id, acquired_at, acquired_on, received_at FROM images WHERE acquired_at > received_at")
    rows = op.get_bind().execute(later.columns(acquired_at=INSTANT, acquired_on=sa.Date(), received_at=INSTANT)).all()
    for image_id, taken, day, received in rows:
        if taken - received > timedelta(hours=14) and day > received.date():
            undated = "acquired_at = NULL, acquired_on = NULL, claimed_at = NULL, claimed_on = NULL"
            _run(f"UPDATE images SET {undated} WHERE id = :id", id=image_id)
            _run(  # its analysis puts it on the worklist as undated
                """INSERT INTO runs (image_id, priority, state, failures, queued_at, due_at)
                   SELECT id, 2, 'pending', 0, :now, :now FROM images WHERE id = :id AND skip_reason IS NULL
                       AND NOT EXISTS (SELECT 1 FROM runs WHERE image_id = :id AND finished_at IS NULL)""",
                id=image_id,
            )
            _changed(image_id)


def _replace_corrected_copies() -> None:
    """Of copies with the same pixels the latest counts, or the latest that names a patient."""
    pictures = "FROM images WHERE uid_conflict AND skip_reason IS NULL"
    for uid in _run(f"SELECT DISTINCT sop_instance_uid {pictures}").scalars().all():
        query = f"SELECT id, sha256 {pictures} AND sop_instance_uid = :uid ORDER BY patient_id IS NULL, id DESC"
        counted: list[tuple[int, Any]] = []
        for image_id, sha256 in _run(query, uid=uid).all():
            content = read_content(_path(sha256))
            alike = (id_ for id_, other in counted[-MOST_COMPARED:] if content.likeness(other) is not Likeness.OTHER)
            if heir := next(alike, None):
                _replace(image_id, heir)
            else:
                counted.append((image_id, content))
        if len(counted) == 1:
            _run("UPDATE images SET uid_conflict = FALSE WHERE id = :id", id=counted[0][0])


def _replace(image_id: int, heir: int) -> None:
    """It keeps its patient, for the sake of the report that went out under that name."""
    for statement in (
        """UPDATE images SET replaced_by_id = :heir, uid_conflict = FALSE,
           skip_reason = 'Another copy of this image counts in its place.' WHERE id = :id""",
        "UPDATE results SET superseded_at = :now WHERE image_id = :id AND superseded_at IS NULL",
        "DELETE FROM runs WHERE image_id = :id AND finished_at IS NULL",
        """INSERT INTO audit (at, actor, action, patient_id, detail)
           SELECT :now, 'fundusd', 'correct', patient_id, :detail FROM images WHERE id IN (:id, :heir)""",
    ):
        _run(statement, id=image_id, heir=heir, detail=f"image {heir} replaces image {image_id}")
    _withdraw(image_id)


def _apply_rejection_notes() -> None:
    for sha256, sender in _run(
        "SELECT sha256, sender FROM images WHERE skip_reason IS NOT NULL AND sop_class_uid = :kind", kind=KEY_OBJECT
    ).all():
        if not _path(sha256).exists() or not (note := note_in(_path(sha256), KEY_OBJECT)):
            continue
        why = {"reason": note.reason, "actor": sender or "fundusd"}
        for uid in {uid[:256] for uid in note.sop_instance_uids}:
            _run("INSERT INTO rejections VALUES (:uid, :reason, :actor) ON CONFLICT DO NOTHING", uid=uid, **why)
            named = "SELECT id FROM images WHERE sop_instance_uid = :uid AND skip_reason IS NULL AND NOT withdrawn"
            for image_id in _run(named, uid=uid).scalars().all():
                _run(
                    """INSERT INTO decisions (image_id, kind, value, note, actor, at)
                       VALUES (:id, 'withdraw', '{}', :reason, :actor, :now)""",
                    id=image_id,
                    **why,
                )
                _withdraw(image_id)


def _recall_merged_ids() -> None:
    """Which ID each image of a merged patient bears, so that the merge can be undone."""
    merged: Sequence[Any] = _run("SELECT * FROM patients WHERE merged_into_id IS NOT NULL").all()
    for alias in merged:
        held = """SELECT i.id, i.sha256, p.identifier FROM images i JOIN patients p ON p.id = i.patient_id
                  WHERE i.patient_id = :kept"""
        for image_id, sha256, kept_identifier in _run(held, kept=alias.merged_into_id).all():
            header = _header(sha256)
            if not header or header.patient_id != alias.identifier:
                continue
            if header.issuer == alias.issuer or (header.issuer is None and kept_identifier != alias.identifier):
                _run("UPDATE images SET claimed_patient_id = :alias WHERE id = :id", alias=alias.id, id=image_id)


def _read_sexes() -> None:
    latest = "SELECT MAX(id) FROM images WHERE patient_id IS NOT NULL AND NOT withdrawn GROUP BY patient_id"
    for patient_id, sha256 in _run(f"SELECT patient_id, sha256 FROM images WHERE id IN ({latest})").all():
        if (header := _header(sha256)) and header.sex:
            _run("UPDATE patients SET sex = :sex WHERE id = :id", sex=header.sex, id=patient_id)


def _split_lists_in_audit() -> None:
    """A list's entry named its patients in its text, where no query by patient finds them."""
    lists = "SELECT id, detail FROM audit WHERE patient_id IS NULL AND action = 'query' AND detail LIKE '%: patients %'"
    copy = sa.text(
        """INSERT INTO audit (at, actor, action, patient_id, detail)
           SELECT at, actor, action, :patient, :what FROM audit WHERE id = :id"""
    )
    for entry_id, detail in _run(lists).all():
        what, _, listed = detail.partition(": patients ")
        if rows := [{"id": entry_id, "what": what, "patient": int(each)} for each in re.findall(r"\d+", listed)]:
            op.get_bind().execute(copy, rows)
