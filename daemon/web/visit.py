"""The page of one image within its visit."""

from typing import Any

from fastapi import APIRouter, Request, Response
from sqlalchemy.orm import Session

from daemon.analysis.rows import to_analysis
from daemon.review import trace
from daemon.trends.trend import read_trend
from daemon.web import listings
from daemon.web.backend import Hint, RowId, WithBackend, own_decision, picture_or_404
from daemon.web.choice import Choice, Chosen
from daemon.web.layers import layers
from daemon.web.rendering import page
from db import decisions, worklist
from db.history import pictures
from db.history.pictures import ListedImage
from db.queues import reports
from db.roles import Role
from db.terms import Change
from pipeline.comparison import PairedChange
from pipeline.terms import Kind

router = APIRouter(include_in_schema=False)


@router.get("/images/{image_id}")
def visit(
    backend: WithBackend, request: Request, image_id: RowId, choice: Chosen, item: Hint = None, done: Hint = None
) -> Response:
    may_review = request.state.caller.role.includes(Role.REVIEWER)
    with backend.database.read() as session:
        shown = picture_or_404(session, image_id)
        image = shown.image
        response = page(
            request,
            "visit.html",
            shown=shown,
            image=image,
            person=image.patient and listings.person(image.patient),
            siblings=pictures.of_the_same_visit(session, shown),
            report=image.study_id and reports.waiting(session, image.study_id),
            deliveries=reports.deliveries_of(session, image),
            zone=backend.settings.time_zone,
            choice=choice,
            may_review=may_review,
            may_trace=may_review and _is_traceable(shown),
            decisions=decisions.of_image(session, image_id),
            version=pictures.version(session, shown),
            done=own_decision(session, request, done),
            **_findings(session, shown),
            **_place_in_history(session, shown),
            **_place_on_the_worklist(session, shown, choice, item),
        )
    backend.record(request, f"page of image {image_id}", pictures.whose(image))
    return response


def _is_traceable(shown: ListedImage) -> bool:
    return bool(shown.has_preview and shown.result and shown.result.kind == Kind.COLOUR and not shown.image.withdrawn)


def _findings(session: Session, shown: ListedImage) -> dict[str, Any]:
    if shown.result is None:
        return dict.fromkeys(("result", "machine", "layers", "reference", "paired"))
    result = to_analysis(shown.result).result
    own = trace.machine_result(session, shown.image.id) if shown.result.corrected else None
    machine = to_analysis(own).result if own else None
    reference, comparison = pictures.against_baseline(session, shown.result) or (None, None)
    paired = PairedChange.from_json(comparison.paired) if comparison else None
    drawn = layers(result, machine, paired) if shown.has_preview and result.size else None
    return {"result": result, "machine": machine, "layers": drawn, "reference": reference, "paired": paired}


def _place_in_history(session: Session, shown: ListedImage) -> dict[str, Any]:
    image, baseline = shown.image, None
    eye = read_trend(session, image.patient).eyes.get(shown.side or "") if image.patient else None
    visits = [None, *(eye.visits if eye else ()), None]
    for earlier, this, later in zip(visits, visits[1:], visits[2:], strict=False):
        baseline = this if this and this.change is Change.BASELINE else baseline
        for part in this.images if this else ():
            if part.image_id == image.id:
                return {"earlier": earlier, "visit": this, "later": later, "part": part, "baseline": baseline}
    return dict.fromkeys(("earlier", "visit", "later", "part", "baseline"))


def _place_on_the_worklist(session: Session, shown: ListedImage, choice: Choice, item_id: int | None) -> dict[str, Any]:
    """The keys act on one item, which stays in hand while the reviewer looks at the eye's other photos."""
    items = worklist.about(session, shown.image, shown.side)
    items = sorted(items, key=lambda each: (each.id != item_id, each.image_id != shown.image.id))
    item = next((each for each in items if each.id == item_id or each.image_id == shown.image.id), None)
    in_hand = item.id if item else item_id
    return {"items": items, "item": item, "in_hand": in_hand, "query": choice.address("", item=in_hand)}
