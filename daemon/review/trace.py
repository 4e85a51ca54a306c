"""A reviewer's landmarks and veins. They make a corrected result, which counts in place of the machine's."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sqlalchemy import bindparam, select, update
from sqlalchemy.orm import Session

from daemon.analysis.rows import to_analysis, to_row
from daemon.exceptions import Problem
from db import decisions, worklist
from db.clock import now
from db.history import eyes
from db.models import Decision, Detail, Image, StoredResult
from db.queues import reports
from db.results import current_result
from db.terms import Act, Priority
from pipeline.results import Result
from pipeline.terms import Eye, Status, Vein

log = logging.getLogger(__name__)

Point = Sequence[float]
"""[x, y] in the image's pixels."""

_TRACED = select(Decision.image_id).where(
    Decision.image_id.in_(bindparam("images", expanding=True)), Decision.kind == Act.TRACE, decisions.IS_STANDING
)


def correct_trace(
    session: Session,
    image: Image,
    actor: str,
    note: str | None = None,
    *,
    disc: Point | None = None,
    fovea: Point | None = None,
    superior: Sequence[Point] | None = None,
    inferior: Sequence[Point] | None = None,
    other_branch: Collection[str] = (),
) -> Decision:
    """What is left out stays as an earlier correction set it. Raises Problem, with a sentence for the reviewer."""
    from pipeline.comparison.corrections import branches

    machine, current = machine_result(session, image.id), current_result(session, image.id)
    if machine is None or current is None or not current.detail.signature or not machine.detail.signature:
        raise Problem("No vessels can be read in this picture, so there is no trace to correct.")
    given: dict[str, Any] = {"disc": disc, "fovea": fovea, Vein.SUPERIOR: superior, Vein.INFERIOR: inferior}
    for vein in map(Vein, other_branch):
        if not (others := branches(current.detail.signature)[vein]):
            raise Problem(
                f"The {vein} vein has no other branch that reaches the circle: mark points along the right one."
            )
        given[vein] = others[0]
    points = {str(name): np.round(each, 1) for name, each in given.items() if each is not None and len(each)}
    if not points:
        raise Problem("Mark the disc, the fovea or a vein.")
    for name, each in points.items():
        inside = name in other_branch or ((each >= 0) & (each < (machine.width or 0, machine.height or 0))).all()
        if not inside:
            raise Problem("A point lies outside the picture.")
    value = _standing(session, image.id) | {name: each.tolist() for name, each in points.items()}
    _make_current(session, image, _corrected(image, machine, value))
    return decisions.record(session, image, Act.TRACE, value, actor, note)


def undo(session: Session, decision: Decision, actor: str) -> None:
    if decisions.standing(session, decision.image_id, Act.TRACE)[-1] is not decision:
        raise Problem("A later correction builds on this one: undo that first.")
    decisions.undo(session, decision, actor)
    image, machine = decision.image, machine_result(session, decision.image_id)
    assert machine
    value = _standing(session, image.id)
    _make_current(session, image, _corrected(image, machine, value) if value else machine)


def keep_corrections(session: Session, results: Sequence[StoredResult]) -> None:
    """After images were analysed again."""
    traced = set(session.scalars(_TRACED, {"images": [each.image_id for each in results]}))
    for machine in (each for each in results if each.image_id in traced):
        value = _standing(session, machine.image_id)
        _drop_bulk(session, machine)
        try:
            _make_current(session, machine.image, _corrected(machine.image, machine, value))
        except Problem as problem:
            log.warning("Image %d: its reviewer's trace no longer fits. %s", machine.image_id, problem)


def machine_result(session: Session, image_id: int) -> StoredResult | None:
    query = select(StoredResult).where(StoredResult.image_id == image_id, ~StoredResult.corrected)
    return session.scalar(query.order_by(StoredResult.id.desc()).limit(1))


def _standing(session: Session, image_id: int) -> dict[str, Any]:
    return next((each.value for each in reversed(decisions.standing(session, image_id, Act.TRACE))), {})


def _corrected(image: Image, machine: StoredResult, value: dict[str, Any]) -> StoredResult:
    from pipeline.comparison.corrections import remeasure
    from pipeline.retinopathy.landmarks import with_landmarks

    disc, fovea, superior, inferior = (
        np.array(value[key]) if key in value else None for key in ("disc", "fovea", *Vein)
    )
    signature = machine.detail.signature
    found = remeasure(signature, disc, fovea, superior, inferior) if signature else "No vessels can be read in it."
    if isinstance(found, str):
        raise Problem(found)
    eye = Eye.LEFT if found.fovea[0] > found.disc[0] else Eye.RIGHT
    if image.stated_side not in (None, eye):
        raise Problem("With the fovea on that side of the disc, this is the other eye: refile the photo first.")
    analysis = to_analysis(machine)
    result: Result = replace(
        analysis.result,
        status=Status.MEASURED,
        reason=None,
        eye=eye,
        arcade=found.arcade,
        openness=found.openness,
        signature=found.signature,
        single_vein=None,
        uncertain_veins=tuple(vein for vein in analysis.result.uncertain_veins if vein not in value),
    )
    if disc is not None or fovea is not None:
        result = replace(with_landmarks(result, found.disc, found.fovea), vessels=None)  # their regions have moved
    row = to_row(
        replace(analysis, result=replace(result, fovea_estimated=result.fovea_estimated and fovea is None)),
        machine.fingerprint,
    )
    row.corrected, row.image_id = True, image.id
    return row


def _make_current(session: Session, image: Image, row: StoredResult) -> None:
    old = current_result(session, image.id)
    assert old
    old.superseded_at = now()
    session.flush()
    row.superseded_at = None
    session.add(row)
    session.flush()
    _drop_bulk(session, row)
    worklist.check_filing(session, image, row)
    eyes.result_changed(session, image, {old.side, row.side, image.stated_side})
    if image.wants_report:
        reports.queue(session, row.id, Priority.BACKLOG)


def _drop_bulk(session: Session, current: StoredResult) -> None:
    """Of the results that neither count nor can be gone back to."""
    machine = machine_result(session, current.image_id)
    kept = StoredResult.id.in_([each.id for each in (current, machine) if each])
    past = select(StoredResult.id).where(StoredResult.image_id == current.image_id, ~kept)
    session.execute(update(Detail).where(Detail.result_id.in_(past)).values(signature=None, preview=None))
