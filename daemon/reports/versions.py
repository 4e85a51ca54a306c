"""Decides what has to be written: whatever differs materially from what the PACS holds.

Each output keeps a statement of the facts that matter. A new one is judged against that, not against the previous
result, so that small differences cannot add up unreported.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from datetime import datetime
from typing import Any

from daemon.reports.objects import (
    DOCUMENTS,
    PICTURES,
    EyeReport,
    Order,
    Reference,
    RemovedPhoto,
    ReportedPhoto,
    ReportKind,
    StudyReport,
    Version,
)
from daemon.reports.study import Part
from db.history.change import CHANGE_THRESHOLD_DEG
from db.models import Output
from db.terms import Change

Facts = dict[str, Any]
_BY_PEOPLE = {"graded_by", "verified_by", "verification"}
_FILING = {"misfiled", "unfiled", "date"}  # a Segmentation shows none of these


def orders(part: Part, kinds: Collection[ReportKind], now: datetime, first_pictures: bool = False) -> Iterator[Order]:
    """With `first_pictures`, only those of a photo that has none yet. Corrections wait for the verdict."""
    report = part.report
    for photo in report.photos:
        if photo.wants_report and not (first_pictures and _pictures_of(part, photo.image_id)):
            yield from _pictures(part, photo, kinds, now)
    if not first_pictures:
        for gone in report.removed:
            yield from _pictures(part, gone, kinds, now)
        yield from _documents(part, kinds, now)


def _documents(part: Part, kinds: Collection[ReportKind], now: datetime) -> Iterator[Order]:
    held, statement = _held_reports(part), _statement(part, part.report)
    if not held and not any(photo.wants_report for photo in part.report.photos):
        return
    reason = _news([output.statement for output in held], statement) if held else None
    if held and not reason:
        return
    uid = part.report.study_uid
    predecessors = tuple(Reference(uid, each.series_uid, each.sop_class_uid, each.sop_instance_uid) for each in held)
    version = replace(_after(part, held, now), predecessors=predecessors, reason=reason)
    yield Order(tuple(kind for kind in DOCUMENTS if kind in kinds), part.report, version, part.patient_id, statement)


def _pictures(
    part: Part, photo: ReportedPhoto | RemovedPhoto, kinds: Collection[ReportKind], now: datetime
) -> Iterator[Order]:
    held = _pictures_of(part, photo.image_id)
    wanted = [kind for kind in PICTURES if kind in kinds]
    version = _after(part, held, now)
    if isinstance(photo, RemovedPhoto):
        report = replace(part.report, photos=[], removed=[photo], eyes=[])
    else:
        report = replace(part.report, photos=[photo], removed=[], eyes=[])
    statement = _statement(part, report)
    if held:
        old, key = held[-1].statement, str(photo.image_id)
        changed = _differences(old["photos"][key], statement["photos"][key]) | _readdressed(old, statement)
        if changed <= _FILING:
            wanted = [kind for kind in wanted if changed and kind is ReportKind.OVERLAY]
    elif isinstance(photo, RemovedPhoto) or not photo.is_drawn:
        return
    elif reports := [each for each in _held_reports(part) if str(photo.image_id) not in each.statement["photos"]]:
        number = max(each.version for each in reports) + 1
        version = replace(version, reason=f"A late photo: version {number} of the study's report includes it.")
    if wanted:
        yield Order(tuple(wanted), report, version, part.patient_id, statement)


def _pictures_of(part: Part, image_id: int) -> list[Output]:
    return [each for each in part.written if each.kind in PICTURES and str(image_id) in each.statement["photos"]]


def _held_reports(part: Part) -> list[Output]:
    """The SRs that stand: the study's last or, from before there were study reports, each photo's last."""
    reports = [each for each in part.written if each.kind == ReportKind.SR]
    if reports and "addressee" in reports[-1].statement:
        return reports[-1:]
    return list({tuple(each.statement["photos"]): each for each in reports}.values())


def _after(part: Part, held: Sequence[Output], now: datetime) -> Version:
    person = part.report.addressee
    series_key = "/".join((part.report.study_uid, person.identifier, person.issuer, part.key.partition("/")[2]))
    began = next((each.report.queued_at for each in part.written if "addressee" in each.statement), now)
    return Version(max((each.version for each in held), default=0) + 1, series_key, began)


def _statement(part: Part, report: StudyReport) -> Facts:
    photos = {str(photo.image_id): _photo_facts(photo) for photo in report.photos}
    photos |= {str(photo.image_id): {"number": photo.number, "status": "removed"} for photo in report.removed}
    eyes = {eye.side: _eye_facts(eye) for eye in report.eyes}
    return {"part": part.key, "addressee": asdict(report.addressee), "photos": photos, "eyes": eyes}


def _photo_facts(photo: ReportedPhoto) -> Facts:
    result = photo.analysis.result
    return {
        "number": photo.number,
        "status": result.status,
        "side": photo.side,
        "date": photo.taken_on and photo.taken_on.isoformat(),
        "angle_deg": result.openness and float(result.openness.angle_deg),
        "suspected": bool(result.retinopathy and result.retinopathy.suspected),
        "attention": result.attention,
        "misfiled": bool(photo.misfiled),
        "unfiled": bool(photo.unfiled),
        "correction": photo.correction_id,
    }


def _eye_facts(eye: EyeReport) -> Facts:
    visit = eye.visit
    plain = ("attention", "grade", "maculopathy", "angle_deg", "change", "change_deg", *_BY_PEOPLE)
    return {name: getattr(visit, name) for name in plain} | {
        "progressed": bool(visit.progressed),
        "alert": visit.change if visit.change in (Change.NARROWED, Change.WIDENED) else None,
    }


def _differences(old: Mapping[str, Any], new: Mapping[str, Any]) -> set[str]:
    """Among the facts that the old one states: a report from an earlier release states fewer."""

    def differs(name: str) -> bool:
        before, after = old[name], new.get(name)
        if name.endswith("_deg") and before is not None and after is not None:
            return bool(abs(after - before) > CHANGE_THRESHOLD_DEG)
        return bool(before != after)

    return set(filter(differs, old))


def _readdressed(old: Facts, new: Facts) -> set[str]:
    return _differences(old.get("addressee", {}), new["addressee"])


def _news(held: Sequence[Facts], new: Facts) -> str:
    """What a new version would be for. Empty if there is nothing."""
    photos = {key: facts for statement in held for key, facts in statement["photos"].items()}
    news = []
    for key, facts in new["photos"].items():
        is_removed = facts["status"] == "removed"
        if key not in photos and not is_removed:
            news.append(f"Photo {facts['number']} is new.")
        elif key in photos and _differences(photos[key], facts):
            news.append(f"Photo {facts['number']} is {'withdrawn' if is_removed else 'corrected'}.")
    if any(_readdressed(statement, new) for statement in held):
        news.append("The patient's details are corrected.")
    changed = set()
    for statement in held:
        for side, facts in statement["eyes"].items():
            changed |= _differences(facts, new["eyes"].get(side, {}))
        if "addressee" in statement and set(new["eyes"]) - set(statement["eyes"]):
            changed.add("eye")
    if changed - _BY_PEOPLE and not news:
        news.append("An eye's verdict has changed.")
    if changed & _BY_PEOPLE and (
        not news or any(eye["verified_by"] or eye["graded_by"] for eye in new["eyes"].values())
    ):
        news.append("Its review by a person has changed.")
    return " ".join(news)
