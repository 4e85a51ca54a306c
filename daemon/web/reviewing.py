"""Carries out what a reviewer asks, for the pages and the API alike. The numbers have followed when it returns."""

from collections.abc import Iterator
from contextlib import contextmanager

from fastapi import HTTPException, Request
from sqlalchemy.orm import Session

from daemon.exceptions import Conflict
from daemon.review import findings
from daemon.review.undo import undo
from daemon.verdicts.refresh import refresh_outdated
from daemon.web import wording
from daemon.web.backend import Backend, picture_or_404
from daemon.web.corrections import Correction, Trace
from db import audit
from db.history import pictures
from db.models import Decision, Image
from db.queues import priors
from pipeline.arrays import Points
from pipeline.terms import Vein


def clear(backend: Backend, request: Request, item_id: int, confirmed: bool, note: str | None) -> Decision:
    with _deciding(backend) as (session, patients):
        decision = findings.clear(session, item_id, confirmed, request.state.actor, note)
        patients.add(decision.image.patient_id)
    return decision


def correct(backend: Backend, request: Request, image_id: int, correction: Correction) -> None:
    if isinstance(correction, Trace):
        other_branches(backend, image_id)  # loads the tracer, for seconds the first time, before receipt has to wait
    with _deciding(backend) as (session, patients):
        shown = picture_or_404(session, image_id)
        if correction.version != pictures.version(session, shown):
            raise Conflict(_who_came_first(pictures.last_decision(session, shown)))
        patients.add(former := shown.image.patient_id)
        correction.apply(session, shown.image, request.state.actor)
        if backend.settings.query_source:
            priors.want_if_refiled(session, shown.image, former)
        patients.add(shown.image.patient_id)


def other_branches(backend: Backend, image_id: int) -> dict[Vein, list[Points]]:
    from pipeline.comparison.corrections import branches

    with backend.database.read() as session:
        result = picture_or_404(session, image_id).result
        signature = result and result.detail.signature
    return branches(signature) if signature else {vein: [] for vein in Vein}


def take_back(backend: Backend, request: Request, decision_id: int) -> Image:
    with _deciding(backend) as (session, patients):
        decision = session.get(Decision, decision_id)
        if decision is None:
            raise HTTPException(404, "There is no such decision.")
        patients.add(decision.image.patient_id)
        undo(session, decision, request.state.actor)
        patients.add(decision.image.patient_id)
    return decision.image


@contextmanager
def _deciding(backend: Backend) -> Iterator[tuple[Session, set[int | None]]]:
    """One transaction. Then the eyes of the patients who were put into the set are brought up to date."""
    patients: set[int | None] = set()
    with backend.database.write() as session:
        yield session, patients
    for patient_id in patients - {None}:
        refresh_outdated(backend.database, patient_id, backend.compare)


def _who_came_first(last: Decision | None) -> str:
    if last is None:
        return "This visit has changed since it was shown."
    if last.undone_by:
        return f"{audit.person(last.undone_by)} has undone a decision on this visit since it was shown."
    return f"{audit.person(last.actor)} has acted on this visit since it was shown: {wording.decision(last)}"
