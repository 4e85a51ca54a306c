"""The page of one image within its visit, and the photos themselves."""

from typing import Any

import simplejpeg
from fastapi import APIRouter, HTTPException, Request, Response
from sqlalchemy.orm import Session

from daemon.analysis.rows import to_analysis
from daemon.trends.trend import read_trend
from daemon.web import listings
from daemon.web.backend import RowId, WithBackend
from daemon.web.layers import layers
from daemon.web.rendering import page
from db.history import pictures
from db.history.pictures import ListedImage
from db.queues import reports

THUMBNAIL_PIXELS = 240

router = APIRouter(include_in_schema=False)


@router.get("/images/{image_id}")
def visit(backend: WithBackend, request: Request, image_id: RowId) -> Response:
    with backend.database.read() as session:
        shown = pictures.picture(session, image_id)
        if shown is None:
            raise HTTPException(404, "There is no such image. It may have been erased.")
        image = shown.image
        written = reports.last_written(session, image_id)
        response = page(
            request,
            "visit.html",
            shown=shown,
            person=image.patient and listings.person(image.patient),
            siblings=pictures.of_the_same_visit(session, shown),
            report=pictures.latest_report(session, image_id),
            written=written,
            deliveries=pictures.deliveries(session, written) if written else [],
            zone=backend.settings.time_zone,
            **_findings(session, shown),
            **_place_in_history(session, shown),
        )
    backend.record(request, f"page of image {image_id}", image.patient_id)
    return response


def _findings(session: Session, shown: ListedImage) -> dict[str, Any]:
    if shown.result is None:
        return {"result": None, "layers": None, "reference": None, "match": None}
    result = to_analysis(shown.result).result
    reference, match = pictures.registration(session, shown.result) or (None, None)
    baseline = (to_analysis(reference).result, match.transform) if reference and match and match.transform else None
    drawn = layers(result, baseline) if shown.has_preview and result.size else None
    return {"result": result, "layers": drawn, "reference": reference, "match": match}


def _place_in_history(session: Session, shown: ListedImage) -> dict[str, Any]:
    image = shown.image
    trend = image.patient and read_trend(session, image.patient)
    eye = trend.eyes.get(shown.side or "") if trend else None
    visits = [None, *(eye.visits if eye else ()), None]
    for earlier, this, later in zip(visits, visits[1:], visits[2:], strict=False):
        if this and image.study and this.study_uid == image.study.uid:
            return {"trend": trend, "eye": eye, "earlier": earlier, "visit": this, "later": later}
    return dict.fromkeys(("trend", "eye", "earlier", "visit", "later"))


@router.get("/images/{image_id}/photo.jpg")
def photo(backend: WithBackend, request: Request, image_id: RowId, small: bool = False) -> Response:
    with backend.database.read() as session:
        found = pictures.preview(session, image_id)
    if found is None:
        raise HTTPException(404, "That image has no picture.")
    patient_id, jpeg = found
    backend.record_photo(request, image_id, patient_id)
    if small:
        jpeg = simplejpeg.encode_jpeg(simplejpeg.decode_jpeg(jpeg, min_width=THUMBNAIL_PIXELS), 80)
    return Response(jpeg, media_type="image/jpeg")
