"""The photos that the pages show."""

import numpy as np
import simplejpeg
from fastapi import APIRouter, HTTPException, Request, Response

from daemon.web.backend import RowId, WithBackend
from db.history import pictures
from pipeline.comparison import Mapping, PairedChange

THUMBNAIL_PIXELS = 240
GRID_STEP = 32  # the mapping is smooth, so it is worked out at every so many pixels only

router = APIRouter(include_in_schema=False)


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


@router.get("/images/{image_id}/baseline.jpg")
def baseline(backend: WithBackend, request: Request, image_id: RowId) -> Response:
    """The baseline's photo, laid onto this one."""
    with backend.database.read() as session:
        shown = pictures.picture(session, image_id)
        pair = pictures.against_baseline(session, shown.result) if shown and shown.result else None
        mapping = pair and PairedChange.from_json(pair[1].paired).mapping
        found = pair and pictures.preview(session, pair[0].image_id)
    if not (shown and shown.result and pair and mapping and found):
        raise HTTPException(404, "That image has no baseline.")
    backend.record_photo(request, pair[0].image_id, found[0])
    sizes = [(each.width or 1, each.height or 1) for each in (pair[0], shown.result)]
    return Response(laid_over(found[1], mapping, *sizes), media_type="image/jpeg")


def laid_over(jpeg: bytes, mapping: Mapping, own_size: tuple[int, int], other_size: tuple[int, int]) -> bytes:
    """The sizes are those of the images as they came, in whose pixels the mapping is."""
    import cv2

    pixels = simplejpeg.decode_jpeg(jpeg)
    cells = np.ceil(np.divide(other_size, max(other_size)) * max(pixels.shape) / GRID_STEP).astype(int)
    # One cell more on each side, because `resize` does not extrapolate.
    stops = [(np.arange(-1, n + 1) + 0.5) * length / n - 0.5 for n, length in zip(cells, other_size, strict=True)]
    sources = (mapping.carry_back(np.dstack(np.meshgrid(*stops))) + 0.5) * pixels.shape[1::-1] / own_size - 0.5
    fine = cv2.resize(sources.astype(np.float32), None, fx=GRID_STEP, fy=GRID_STEP)
    inner = fine[GRID_STEP:-GRID_STEP, GRID_STEP:-GRID_STEP]
    return bytes(simplejpeg.encode_jpeg(cv2.remap(pixels, inner[..., 0], inner[..., 1], cv2.INTER_LINEAR), 88))
