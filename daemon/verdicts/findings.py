"""Each visit's attention and grade: the machine's from all views, unless a reviewer has said otherwise."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime

from daemon.measures import GRADE_NAMES
from daemon.verdicts.photos import FiledPhoto, Photos, day_of, decided
from db import audit
from db.models import Decision
from db.terms import Act, Concern
from db.worklist import PROMPTS, level_of
from pipeline.retinopathy.eye import Finding, PhotoFinding, judge_eye
from pipeline.terms import Attention, Kind

Detailed = Callable[[FiledPhoto], PhotoFinding]
"""A photo's finding with its outlines, which tell dust from lesions."""

_SUBJECTS = {
    Concern.NARROWED: "the narrowing",
    Concern.PROGRESSED: "the new lesions",
    Concern.RETAKE: "the need for a retake",
    **dict.fromkeys(PROMPTS, "the prompt for review"),
}


@dataclass(frozen=True)
class SignOff:
    verified_by: str
    verified_at: datetime
    verification: str  # what was decided, in sentences


def own_finding(photo: FiledPhoto) -> PhotoFinding:
    if photo.attention:
        attention, reason = Attention(photo.attention), photo.attention_reason or ""
    elif photo.suspected:  # from here on, a result of the first release, which gave no attention
        attention, reason = Attention.REVIEW, "Retinopathy is suspected."
    elif photo.reason:
        attention, reason = Attention.RETAKE, photo.reason
    else:
        attention, reason = Attention.NONE, "No sign of retinopathy."
    finding = Finding(attention, reason, photo.grade, photo.maculopathy, photo.suspected, photo.score)
    return PhotoFinding(finding, Kind(photo.kind) if photo.kind else None, photo.macula_readable)


def judge(photos: Photos, fellow_eye: Callable[[], Photos], detailed: Detailed) -> tuple[Finding | None, str | None]:
    """With the reviewer whose word it is. That word covers the photos that were there to be seen, and no later one."""
    if any(photo.attention == Attention.REVIEW for photo in photos):
        machine = judge_eye([detailed(photo) for photo in photos], [detailed(photo) for photo in fellow_eye()])
    else:
        machine = judge_eye([own_finding(photo) for photo in photos])
    for decision in reversed(decided(photos, Act.GRADE, Act.DISMISS)):
        if said := machine and _overruled(machine, decision, photos):
            later = [own_finding(photo) for photo in photos if photo.received_at > decision.at]
            return judge_eye([PhotoFinding(said, Kind.COLOUR, True), *later]), name_of(decision)
    return machine, None


def _overruled(machine: Finding, decision: Decision, photos: Photos) -> Finding | None:
    value, name = decision.value, name_of(decision)
    if decision.kind is Act.GRADE:
        grade, maculopathy = value["grade"], value["maculopathy"]
        suspected = grade >= 2 or bool(maculopathy)
        attention = Attention.URGENT if grade >= 3 or maculopathy else Attention.REVIEW if suspected else Attention.NONE
        return Finding(attention, said_of(decision), grade, maculopathy, suspected, machine.score)
    if value["concern"] not in PROMPTS or decided(photos, Act.GRADE) or level(machine) > value["level"]:
        return None
    return Finding(Attention.NONE, f"{name} dismissed the prompt for review.", suspected=False, score=machine.score)


def said_of(grading: Decision) -> str:
    grade, maculopathy = grading.value["grade"], ", with maculopathy" * bool(grading.value["maculopathy"])
    return f"{name_of(grading)} graded it {grade} ({GRADE_NAMES[grade].lower()}){maculopathy}."


def level(finding: Finding | None) -> float:
    return level_of(finding.attention, finding.grade, finding.maculopathy) if finding else 0


def verification(photos: Photos) -> SignOff | None:
    """None also where a photo has arrived since the last decision."""
    decisions = [each for each in decided(photos, *Act) if _sentence(each)]
    if not decisions or any(photo.received_at > decisions[-1].at for photo in photos):
        return None
    sentences = dict.fromkeys(f"{name_of(each)} {_sentence(each)}." for each in decisions)
    return SignOff(name_of(decisions[-1]), decisions[-1].at, " ".join(sentences))


def _sentence(decision: Decision) -> str | None:
    if decision.kind in (Act.CONFIRM, Act.DISMISS):
        subject = _SUBJECTS.get(decision.value["concern"])
        return subject and f"{decision.kind}ed {subject}"
    done = {Act.GRADE: "set the grade", Act.TRACE: "corrected the trace", Act.BASELINE: "started a new baseline"}
    return done.get(decision.kind)


def name_of(decision: Decision) -> str:
    return audit.person(decision.actor)


def standing(visits: Sequence[tuple[Photos, Finding | None]]) -> Finding | None:
    """What holds for the eye today. A prompt stands until a colour photo of a later day is clear."""
    found = [(day_of(photos), photos, finding) for photos, finding in visits if finding]
    cleared = [
        day
        for day, photos, finding in found
        if day and finding.attention is not Attention.RETAKE and any(photo.kind == Kind.COLOUR for photo in photos)
    ]
    since = [finding for day, _, finding in found if not (day and cleared) or day >= max(cleared)]
    latest = next((finding for day, _, finding in reversed(found) if day), None)
    worst = max(reversed(since), key=level, default=None)
    return worst if level(worst) or latest is None else latest
