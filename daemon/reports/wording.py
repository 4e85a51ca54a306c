"""The sentences that the SR, the PDF and the overlay share."""

from collections.abc import Iterator
from datetime import datetime
from typing import Protocol

from daemon import measures
from daemon.measures import ANGLE, EYE_NAMES
from daemon.reports.objects import EyeReport, Removal, RemovedPhoto, ReportedPhoto, StudyReport, Version
from daemon.trends.trend import TrendVisit
from daemon.trends.words import signed
from db.terms import Change
from pipeline.results import Lesions, Result
from pipeline.retinopathy.attention import NO_MACULA
from pipeline.terms import Attention, Eye, Region, View

CHANGES = {
    Change.BASELINE: "Baseline",
    Change.STABLE: "Stable",
    Change.NARROWED: "Narrowed",
    Change.WIDENED: "Widened",
    Change.NOT_COMPARABLE: "Not comparable",
}
_REMOVALS = {
    Removal.WITHDRAWN: "was withdrawn",
    Removal.REFILED: "was withdrawn from this report: it is now filed under another patient or study",
    Removal.ERASED: "was withdrawn and erased",
}
TITLE = "Retinal photograph report"
NO_PROMPT = measures.review_prompt(suspected=False)
EXPLANATION = (
    "The arcade angle is how widely the two large temporal veins open from the optic disc; traction narrows it."
    " In a chart, the grey band is what repeat photos can differ by. Grades are estimates on the international scale."
)
NO_PATIENT = "The image has no patient ID, so it joins nobody's history."
NO_SIDE = "It is not known which eye this is."
NOTHING_LEFT = "No photo remains in this report, and none of its earlier findings holds for this patient."
PROGRESSED = "There are more new lesions than repeat photos show."


class Prompt(Protocol):
    """A photo's result, or an eye's visit."""

    @property
    def attention(self) -> str | None: ...

    @property
    def attention_reason(self) -> str | None: ...


def attention(prompt: Prompt) -> str:
    return measures.ATTENTION_NAMES[Attention(prompt.attention)] if prompt.attention else "Not graded"


def photo_prompt(result: Result) -> tuple[str, str]:
    """And its reason. A view of the disc is no bad shot for lacking the macula: another view may show that."""
    if (result.attention, result.attention_reason, result.view) == (Attention.RETAKE, NO_MACULA, View.DISC):
        return "Macula not shown", "A view of the disc. The eye also needs one that shows the macula."
    return attention(result), result.attention_reason or ""


def headline(visit: TrendVisit) -> str:
    """An eye that has changed for the worse is never headed "No prompt"."""
    if visit.attention in (None, Attention.NONE) and _needs_a_reviewer(visit):
        return "Arcade narrowed" if visit.change is Change.NARROWED else "New lesions"
    return attention(visit)


def _needs_a_reviewer(visit: TrendVisit) -> bool:
    return (
        visit.attention in (Attention.URGENT, Attention.REVIEW)
        or visit.change is Change.NARROWED
        or bool(visit.progressed)
    )


def grade(number: int) -> str:
    return f"{measures.GRADE_NAMES[number]} ({number} of 4)"


def side(name: str | None) -> str:
    return EYE_NAMES[Eye(name)] if name else "Side unknown"


def photo_name(photo: ReportedPhoto) -> str:
    return f"Photo {photo.number}, {side(photo.side).lower()}"


def photo_title(photo: ReportedPhoto) -> str:
    return photo_name(photo) + (" (misfiled)" if photo.misfiled else "")


def versioned(name: str, version: Version) -> str:
    return name if version.number == 1 else f"{name}, version {version.number}"


def replaces(version: Version, what: str = "report") -> str | None:
    if version.number == 1:
        return None
    return f"Version {version.number}: it replaces the earlier {what}. {version.reason or ''}".strip()


def removal(photo: RemovedPhoto) -> str:
    return f"Photo {photo.number} {_REMOVALS[photo.why]}. Disregard its findings, overlay and regions."


def found_regions(result: Result) -> dict[Region, Lesions]:
    regions = result.retinopathy.regions if result.retinopathy else {}
    return {region: lesions for region, lesions in regions.items() if lesions.area_px}


def trace_caveats(result: Result, photo: ReportedPhoto | None = None) -> Iterator[str]:
    """What to know about an angle."""
    if photo and photo.correction_id:
        yield "A reviewer corrected the trace."
    if result.fovea_estimated and result.openness:
        yield measures.FOVEA_ESTIMATED
    for vein in result.uncertain_veins if result.openness else ():
        yield f"The {vein} vein forks into like branches, so the choice between them is uncertain."


def exclusion(photo: ReportedPhoto) -> str | None:
    """Why it is in no eye's verdict."""
    if photo.misfiled:
        return f"Misfiled, and left out of the eye's verdict. {photo.misfiled}"
    return photo.unfiled and f"Reported alone, with no history. {photo.unfiled}"


def change(eye: EyeReport) -> str:
    """What the comparison with earlier visits found."""
    visit = eye.visit
    if visit.change is Change.BASELINE:
        return "Later visits are compared with this one."
    if visit.change is Change.NOT_COMPARABLE or visit.threshold_deg is None:
        return visit.reason or ""
    extent = "within" if visit.change is Change.STABLE else "beyond"
    vein = f" on the {visit.veins} vein alone" if visit.veins in ("superior", "inferior") else ""
    noise = f"{extent} the {ANGLE.format(visit.threshold_deg)} by which repeat photos can differ"
    return f"{signed(visit.change_deg)}{vein} since {visit.baseline_date}, {noise}."


def verifiers(report: StudyReport) -> dict[str, datetime]:
    """Verification covers a whole document, so there is none while an eye still waits for a reviewer."""
    visits = [eye.visit for eye in report.eyes]
    if any(_needs_a_reviewer(visit) and not visit.verified_by for visit in visits):
        return {}
    return {visit.verified_by: visit.verified_at for visit in visits if visit.verified_by and visit.verified_at}


def unjudged(report: StudyReport) -> list[ReportedPhoto]:
    """The photos for which no eye's verdict speaks."""
    judged = {each.image_id for eye in report.eyes for each in eye.visit.images}
    return [photo for photo in report.photos if photo.misfiled or photo.image_id not in judged]


def photo_notes(report: StudyReport) -> Iterator[str]:
    """So that a finding on such a photo is not lost."""
    for photo in unjudged(report):
        result = photo.analysis.result
        finding = result.attention and f"{'The photo itself: ' * bool(photo.misfiled)}{attention(result)}."
        angle = result.openness and f"The arcade angle is {ANGLE.format(result.openness.angle_deg)}."
        parts = exclusion(photo), finding, result.attention_reason, not photo.misfiled and (angle or result.reason)
        yield " ".join(dict.fromkeys(part for part in (f"{photo_name(photo)}:", *parts) if part))


def summary(report: StudyReport, version: Version) -> Iterator[str]:
    """The report in a few sentences, for a viewer that shows little else."""
    if news := replaces(version):
        yield news
    for eye in report.eyes:
        visit = eye.visit
        angle = visit.angle_deg is not None and f"The arcade angle is {ANGLE.format(visit.angle_deg)}."
        parts = f"{side(eye.side)}: {headline(visit)}.", visit.attention_reason, visit.progressed and PROGRESSED, angle
        yield " ".join(part for part in (*parts, f"{CHANGES[visit.change]}.", change(eye), visit.verification) if part)
    yield from photo_notes(report)
    yield from map(removal, report.removed)
    if not report.photos:
        yield NOTHING_LEFT
    yield measures.DISCLAIMER
