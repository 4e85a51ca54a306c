"""A study's report, as the PACS gets it."""

from fastapi import APIRouter, HTTPException, Request, Response

from daemon.web.backend import RowId, WithBackend, picture_or_404
from db.history import pictures

router = APIRouter(include_in_schema=False)


@router.get("/images/{image_id}/report.pdf")
def report(backend: WithBackend, request: Request, image_id: RowId) -> Response:
    """Of the study that holds this image, as things stand now."""
    from daemon.reports.pdf import study_pdf

    with backend.database.read() as session:
        image = picture_or_404(session, image_id).image
        try:
            pdf = study_pdf(session, backend.settings, image.patient_id, image.study_id or 0)
        except LookupError:
            raise HTTPException(404, "This study has no analysed photo to report on.") from None
    backend.record(request, f"PDF of study {image.study_id}", pictures.whose(image))
    headers = {"Content-Disposition": f'attachment; filename="fundusd-report-{image.study_id}.pdf"'}
    return Response(pdf, media_type="application/pdf", headers=headers)
