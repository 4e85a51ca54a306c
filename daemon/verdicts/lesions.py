"""Each visit's lesions: how many there are, and which are new or gone since the visit before."""

import logging
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from sqlalchemy import bindparam, select
from sqlalchemy.orm import Session

from daemon.analysis.packing import unpack_outlines
from daemon.verdicts.pairs import Pairs, Row
from daemon.verdicts.photos import FiledPhoto, Photos, day_of
from db.models import Detail, Lesion, StoredResult, Visit, VisitLesion
from pipeline.comparison import PairedChange
from pipeline.comparison.lesions import LesionChange, OutlinedPhoto
from pipeline.terms import Region, View

log = logging.getLogger(__name__)

CompareLesions = Callable[
    [Sequence[OutlinedPhoto], Sequence[OutlinedPhoto], Mapping[tuple[int, int], PairedChange]], LesionChange | None
]

_EXTENTS = select(
    Lesion.result_id, Lesion.region, Lesion.count, Lesion.area_px, Lesion.field_share, Lesion.area_mm2
).where(Lesion.result_id.in_(bindparam("results", expanding=True)))
_STORED = (
    select(Visit.lesions_compared, Visit.progressed, VisitLesion.region, VisitLesion.new_count, VisitLesion.gone_count)
    .join(VisitLesion)
    .where(Visit.eye_id == bindparam("eye"))
)
_OUTLINED = (
    select(Detail.signature, Detail.geometry, StoredResult.width, StoredResult.height)
    .join(StoredResult)
    .where(StoredResult.id == bindparam("result"))
)


@dataclass(frozen=True)
class Progress:
    """`compared` names the results on both sides, so that the same ones are never compared twice."""

    compared: str | None = None
    progressed: bool | None = None
    counts: Mapping[str, tuple[int | None, int | None]] = field(default_factory=dict)  # new and gone, by class


def extents(session: Session, visits: Sequence[Photos]) -> list[list[Row]]:
    """Of each class, the median photo of one kind and one view: the macula's, even where it gave no angle."""
    of_photo = defaultdict(list)
    for row in session.execute(_EXTENTS, {"results": [photo.result_id for each in visits for photo in each]}):
        of_photo[row.result_id].append(row._asdict())
    # The avascular zone is outlined on two kinds of angiogram, whose areas cannot be set in one line.
    kind_of = {row["region"]: photo.kind for photos in visits for photo in photos for row in of_photo[photo.result_id]}
    found = []
    for photos in visits:
        alike: dict[str, list[Row]] = defaultdict(list)
        views: dict[str, str | None] = {}
        for photo in sorted(photos, key=lambda each: each.view != View.MACULA):
            for lesion in of_photo[photo.result_id]:
                region = lesion["region"]
                if photo.kind == kind_of[region] and views.setdefault(region, photo.view) == photo.view:
                    alike[region].append(lesion)
        found.append([sorted(each, key=lambda row: row["field_share"])[len(each) // 2] for each in alike.values()])
    return found


def progress(
    session: Session, eye_id: int, visits: Sequence[Photos], pairs: Pairs, compare: CompareLesions
) -> list[Progress]:
    """Each visit's colour photos, one of each view, against those of the last visit that had any."""
    known, found = _stored(session, eye_id), []
    earlier: Photos = []
    for photos in visits:
        outlined = [photo for photo in photos if photo.has_signature and photo.score is not None]
        later = list({photo.view: photo for photo in reversed(outlined)}.values()) if day_of(photos) else []
        compared = " > ".join(" ".join(str(photo.result_id) for photo in each) for each in (earlier, later))
        if earlier and later:
            found.append(known.get(compared) or _compare(session, compared, earlier, later, pairs, compare))
        else:
            found.append(Progress())
        earlier = later or earlier
    return found


def _stored(session: Session, eye_id: int) -> dict[str, Progress]:
    counts: dict[tuple[str, bool | None], dict[str, tuple[int | None, int | None]]] = defaultdict(dict)
    for compared, progressed, region, new, gone in session.execute(_STORED, {"eye": eye_id}):
        counts[compared or "", progressed][region] = new, gone
    return {compared: Progress(compared, progressed, each) for (compared, progressed), each in counts.items()}


def _compare(
    session: Session, compared: str, earlier: Photos, later: Photos, pairs: Pairs, compare: CompareLesions
) -> Progress:
    before, after = ([_outlined(session, photo) for photo in photos] for photos in (earlier, later))
    if not any(outlines for photo in (*before, *after) for outlines in photo.outlines.values()):
        return Progress(compared, False, dict.fromkeys(after[0].outlines, (0, 0)))
    mapped = {(i, j): pairs.whole(old, new) for i, old in enumerate(earlier) for j, new in enumerate(later)}
    try:
        change = compare(before, after, mapped)
    except Exception:  # one odd pair must not stop every eye behind it
        log.exception("The comparison of two visits' lesions failed")
        change = None
    if change is None:
        return Progress(compared)
    counts = {region.value: (each.new_count, each.gone_count) for region, each in change.classes.items()}
    return Progress(compared, change.progressed, counts)


def _outlined(session: Session, photo: FiledPhoto) -> OutlinedPhoto:
    signature, geometry, width, height = session.execute(_OUTLINED, {"result": photo.result_id}).one()
    outlines = {Region(name): unpack_outlines(packed) for name, packed in geometry["outlines"].items()}
    return OutlinedPhoto(signature or b"", (width or 0, height or 0), outlines)
