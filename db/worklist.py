"""Everything that waits for a person."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta

from sqlalchemy import ColumnElement, bindparam, delete, false, func, or_, select, true, tuple_, union_all
from sqlalchemy.orm import Session, joinedload

from db import decisions
from db.models import Image, StoredResult, WorkItem
from db.terms import Act, Age, Concern, Origin

RECENT = timedelta(days=30)
MOST_COUNTED = 999
RANKS = {concern: rank for rank, concern in enumerate(Concern)}
PROMPTS = (Concern.URGENT, Concern.REVIEW)
"""One finding at two levels."""

_RANKED_BY_PROMPT = Concern.IDENTITY, Concern.MISFILED, Concern.NOT_FILED
_ORDER = WorkItem.age, WorkItem.rank, WorkItem.raised_at, WorkItem.id
_OF_FILING = (Concern.IDENTITY, Concern.NOT_FILED, Concern.RETAKE)


@dataclass(frozen=True)
class Filter:
    """The dates are those on which the photos were taken."""

    concerns: Collection[Concern] = ()
    since: date | None = None
    until: date | None = None
    patient_id: int | None = None
    with_unfiled: bool = True  # `urgent` and `review` also take the photos that cannot be filed and rank so

    def conditions(self) -> list[ColumnElement[bool]]:
        found: list[ColumnElement[bool]] = []
        if self.concerns:  # by rank wherever that says the same, which the index of the list's order can serve
            unfiled = [each for each in self.concerns if each in _RANKED_BY_PROMPT]
            ranks = [RANKS[each] for each in self.concerns if each not in unfiled]
            by_rank = WorkItem.age.in_(list(Age)) & WorkItem.rank.in_(ranks)
            by_rank &= true() if self.with_unfiled else WorkItem.concern.not_in(_RANKED_BY_PROMPT)
            found.append(or_(by_rank if ranks else false(), WorkItem.concern.in_(unfiled) if unfiled else false()))
        if self.since:
            found.append(WorkItem.taken_on >= self.since)
        if self.until:
            found.append(WorkItem.taken_on <= self.until)
        if self.patient_id is not None:
            found.append(WorkItem.image_id.in_(select(Image.id).where(Image.patient_id == self.patient_id)))
        return found


def items(session: Session, wanted: Filter, offset: int, limit: int) -> Sequence[WorkItem]:
    """Recent photos before history; then the most urgent; then the longest waiting. Each with its image and patient."""
    ids = select(WorkItem.id).where(*wanted.conditions()).order_by(*_ORDER).offset(offset).limit(limit)
    query = select(WorkItem).where(WorkItem.id.in_(ids)).order_by(*_ORDER)
    return session.scalars(query.options(joinedload(WorkItem.image).joinedload(Image.patient))).all()


def following(session: Session, wanted: Filter, item: WorkItem | None) -> WorkItem | None:
    """Within its own age, so that a day's work ends before the archive's begins. After no item, the first."""
    query = select(WorkItem).where(*wanted.conditions()).order_by(*_ORDER).limit(1)
    if item:
        query = query.where(WorkItem.age == item.age, tuple_(*_ORDER[1:]) > (item.rank, item.raised_at, item.id))
    return session.scalar(query)


def about(session: Session, image: Image, side: str | None) -> Sequence[WorkItem]:
    """This photo's items, and its eye's."""
    of_patient = (
        Filter(patient_id=image.patient_id).conditions() if image.patient_id else [WorkItem.image_id == image.id]
    )
    found = session.scalars(select(WorkItem).where(*of_patient).order_by(*_ORDER))
    return [item for item in found if item.image_id == image.id or (item.of_eye and item.side == side)]


def counts(session: Session, wanted: Filter) -> Counter[tuple[Concern | None, Age]]:
    """As many as each concern's filter would list; None stands for all. Counting stops after MOST_COUNTED of a kind."""
    columns = select(WorkItem.concern, WorkItem.age, WorkItem.rank).where(*wanted.conditions())
    kinds = (
        select(columns.where(WorkItem.concern == concern, WorkItem.age.in_(ages)).limit(MOST_COUNTED + 1).subquery())
        for concern in Concern
        for ages in ([Age.RECENT], [Age.SENT_LATE, Age.HISTORY])
    )
    rows = union_all(*kinds).subquery()
    found: Counter[tuple[Concern | None, Age]] = Counter()
    for concern, age, rank, count in session.execute(select(rows, func.count()).group_by(*rows.c)):
        found.update({(each, Age(age)): count for each in (None, concern, list(Concern)[rank])})
    return found


def age_of(origin: Origin, taken_on: date | None, received_at: datetime) -> Age:
    is_recent = received_at.date() - taken_on <= RECENT if taken_on else origin is Origin.PUSHED
    return Age.RECENT if is_recent else Age.SENT_LATE if origin is Origin.PUSHED else Age.HISTORY


def level_of(attention: str | None, grade: int | None, maculopathy: bool | None) -> float:
    """How bad a prompt is; 0 where there is none."""
    return (attention in PROMPTS) * (10 + 10 * (attention == Concern.URGENT) + (grade or 0) + 0.5 * bool(maculopathy))


def photo_item(image: Image, result: StoredResult, concern: Concern, reason: str) -> WorkItem:
    """The photo's own prompt goes with it, and sets how soon it is seen."""
    attention = result.attention or (Concern.REVIEW if result.suspected else None)
    is_prompt = attention in PROMPTS
    return WorkItem(
        image_id=image.id,
        side=image.stated_side or result.side,
        of_eye=False,
        concern=concern,
        level=level_of(attention, result.grade, result.maculopathy),
        rank=RANKS[Concern(str(attention)) if is_prompt else concern],
        age=age_of(image.origin, image.acquired_on, image.received_at),
        reason=f"{reason} {result.attention_reason or 'Retinopathy is suspected.'}" if is_prompt else reason,
        taken_on=image.acquired_on,
    )


def replace(session: Session, old: WorkItem | None, new: WorkItem | None) -> None:
    """An item that says the same keeps its id. One that does not gets another, so that nobody clears it unseen."""
    if old and new:
        if all(getattr(old, name) == getattr(new, name) for name in ("image_id", "concern", "level", "age")):
            old.reason, old.taken_on, old.lapsed = new.reason, new.taken_on, False
            return
        if new.age >= old.age:
            new.raised_at = old.raised_at
    if old:
        session.delete(old)
    if new:
        session.add(new)


def replace_for_photo(session: Session, image_id: int, concerns: Collection[Concern], new: WorkItem | None) -> None:
    about = WorkItem.image_id == image_id, ~WorkItem.of_eye, WorkItem.concern.in_(concerns)
    if new:
        seen = (each.value for each in decisions.standing(session, image_id, Act.CONFIRM, Act.DISMISS))
        new = None if any(each["concern"] == new.concern and each["level"] >= new.level for each in seen) else new
    replace(session, session.scalar(select(WorkItem).where(*about)), new)


def check_filing(session: Session, image: Image, result: StoredResult | None) -> None:
    """Lists a photo that no eye's verdict speaks for."""
    why = None if image.withdrawn or result is None else _why_unfiled(image, result)
    replace_for_photo(session, image.id, _OF_FILING, photo_item(image, result, *why) if result and why else None)


_LISTED = select(WorkItem.image_id).where(WorkItem.image_id.in_(bindparam("images", expanding=True)), ~WorkItem.of_eye)


def check_filings(session: Session, results: Sequence[StoredResult]) -> None:
    """The same for many, of which most are filed and unlisted."""
    listed = set(session.scalars(_LISTED, {"images": [result.image_id for result in results]}))
    for result in results:
        if result.image_id in listed or _why_unfiled(result.image, result):
            check_filing(session, result.image, result)


def forget(session: Session, image_id: int) -> None:
    """What was said of an eye on the strength of a photo that has left it."""
    session.execute(delete(WorkItem).where(WorkItem.image_id == image_id, WorkItem.concern.not_in(_OF_FILING[:2])))


def _why_unfiled(image: Image, result: StoredResult) -> tuple[Concern, str] | None:
    if image.identity_doubt:
        return Concern.IDENTITY, image.identity_doubt
    if result.status == "failed" and image.stated_side:
        return Concern.RETAKE, f"It could not be assessed. {result.reason}"
    facts = {
        "patient ID": image.patient_id,
        "Study Instance UID": image.study_id,
        "side": result.side or image.stated_side,
        "date": image.acquired_on,
    }
    missing = [name for name, value in facts.items() if value is None]
    if missing and result.status in ("measured", "ungradable"):
        return Concern.NOT_FILED, f"It has no {' and no '.join(missing)}."
    return None
