"""Puts an eye's findings on the worklist: one item for each kind, which only a person clears."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass

from sqlalchemy import bindparam, select
from sqlalchemy.orm import Session

from daemon.measures import REGION_NAMES
from daemon.verdicts import findings
from daemon.verdicts.arcade import BOTH
from daemon.verdicts.photos import FiledPhoto, decided
from daemon.verdicts.timeline import VisitVerdict
from daemon.verdicts.verdict import EyeVerdict
from db import worklist
from db.models import Image, StoredResult, WorkItem
from db.terms import Act, Age, Change, Concern
from pipeline.terms import Attention, Region


@dataclass(frozen=True)
class _Flag:
    concern: Concern
    level: float
    reason: str
    photo: FiledPhoto
    margin: float = 0  # by how much it must exceed what a person has seen, to count as worse


def _prompt(visit: VisitVerdict) -> _Flag | None:
    if visit.finding and (level := findings.level(visit.finding)):
        return _Flag(Concern(visit.finding.attention), level, visit.finding.reason, visit.raised[0])
    return None


def _narrowing(visit: VisitVerdict) -> _Flag | None:
    found = visit.arcade
    if found.change is not Change.NARROWED or found.change_deg is None or found.threshold_deg is None:
        return None
    what = "The arcade" if found.veins == BOTH else f"The {found.veins} half of the arcade"
    reason = f"{what} has narrowed by {-found.change_deg:.1f}° since {found.baseline_on}."
    return _Flag(Concern.NARROWED, -found.change_deg, reason, visit.shown, found.threshold_deg)


def _progression(visit: VisitVerdict) -> _Flag | None:
    if not visit.progress.progressed:
        return None
    new = {Region(region): count for region, (count, _) in visit.progress.counts.items() if count}
    listed = ", ".join(f"{REGION_NAMES[region].lower()} {count}" for region, count in new.items())
    photo, total = next(iter(visit.raised), visit.shown), sum(new.values())
    return _Flag(Concern.PROGRESSED, total, f"New lesions since the previous visit: {listed}.", photo, total / 2)


def _retake(visit: VisitVerdict) -> _Flag | None:
    if visit.finding and visit.finding.attention is Attention.RETAKE:
        return _Flag(Concern.RETAKE, 0, visit.finding.reason, visit.raised[0])
    return None


_KINDS: dict[Collection[Concern], Callable[[VisitVerdict], _Flag | None]] = {
    worklist.PROMPTS: _prompt,
    (Concern.NARROWED,): _narrowing,
    (Concern.PROGRESSED,): _progression,
    (Concern.RETAKE,): _retake,
}


_ITEMS = select(WorkItem).where(WorkItem.image_id.in_(bindparam("images", expanding=True)))


def update_worklist(session: Session, verdicts: Sequence[EyeVerdict]) -> None:
    eye_of = {photo.image_id: each.eye_id for each in verdicts for visit in each.visits for photo in visit.photos}
    items = session.scalars(_ITEMS, {"images": list(eye_of)}).all()
    for each in verdicts:
        _update_eye(session, each.side, each.visits, [item for item in items if eye_of[item.image_id] == each.eye_id])


def _update_eye(session: Session, side: str, visits: Sequence[VisitVerdict], items: Sequence[WorkItem]) -> None:
    _list_misfiled(session, visits, {item.image_id for item in items if item.concern is Concern.MISFILED})
    dated = [visit for visit in visits if visit.day and visit.own]  # an undated photo is listed by itself
    own = {photo.image_id: visit for visit in dated for photo in visit.own}
    for concerns, flag_of in _KINDS.items():
        listed = [item for item in items if item.of_eye and item.concern in concerns]
        old = max(listed, key=lambda item: (item.image_id in own, item.level), default=None)
        for item in listed:  # two patients were merged
            if item is not old:
                session.delete(item)
        unseen = list(_unseen(dated, concerns, flag_of))
        if Concern.RETAKE in concerns:  # a later visit makes it pointless to call the patient back
            unseen = [(visit, flag) for visit, flag in unseen if visit is dated[-1]]
        new = _item(side, unseen) if unseen else None
        if old and _still_waits(old, new, own.get(old.image_id)):
            old.lapsed = new is None
        else:
            if old and new and old.image_id in own and old.level > new.level and old.age != Age.HISTORY:
                new.concern, new.level, new.rank = old.concern, old.level, old.rank
            worklist.replace(session, old, new)


def _still_waits(old: WorkItem, new: WorkItem | None, visit: VisitVerdict | None) -> bool:
    """Whether an item stays as it is although its finding has gone or lessened."""
    if visit is None or old.age == Age.HISTORY:
        return False
    if old.concern is Concern.RETAKE:  # a good shot of the same sitting is the retake
        return new is None and _retake(visit) is not None
    return new is None or (new.level < old.level and any(photo.image_id == new.image_id for photo in visit.own))


def _unseen(
    visits: Sequence[VisitVerdict], concerns: Collection[Concern], flag_of: Callable[[VisitVerdict], _Flag | None]
) -> Iterator[tuple[VisitVerdict, _Flag]]:
    """Newest first. A decision covers its own visit and the earlier ones, as far as they are no worse."""
    seen: list[float] = []
    for visit in reversed(visits):
        decisions = decided(visit.own, Act.CONFIRM, Act.DISMISS)
        seen += [each.value["level"] for each in decisions if each.value["concern"] in concerns]
        if (flag := flag_of(visit)) and not any(flag.level <= level + flag.margin for level in seen):
            yield visit, flag


def _item(side: str, unseen: Sequence[tuple[VisitVerdict, _Flag]]) -> WorkItem:
    """It shows the newest visit, and ranks as the worst."""
    (visit, flag), (worst_visit, worst) = unseen[0], max(unseen, key=lambda each: each[1].level)
    earlier = f" On {worst_visit.day}: {worst.reason}" if worst.concern is not flag.concern else ""
    return WorkItem(
        image_id=flag.photo.image_id,
        side=side,
        of_eye=True,
        concern=worst.concern,
        level=worst.level,
        rank=worklist.RANKS[worst.concern],
        age=worklist.age_of(flag.photo.origin, visit.day, flag.photo.received_at),
        reason=flag.reason + earlier,
        taken_on=visit.day,
    )


def _list_misfiled(session: Session, visits: Sequence[VisitVerdict], listed: Collection[int]) -> None:
    for visit in visits:
        for photo in visit.photos:
            item = None
            if reason := visit.misfiled.get(photo):
                image, result = session.get_one(Image, photo.image_id), session.get_one(StoredResult, photo.result_id)
                item = worklist.photo_item(image, result, Concern.MISFILED, reason)
            if item or photo.image_id in listed:
                worklist.replace_for_photo(session, photo.image_id, [Concern.MISFILED], item)
