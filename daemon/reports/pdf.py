"""The page for a referring doctor. Typst sets it from `report.typ`, and is given every word as data."""

import json
import logging
from base64 import b64encode
from dataclasses import replace
from datetime import UTC, datetime, tzinfo
from functools import cache
from pathlib import Path
from typing import Any

import simplejpeg
import typst
from anyascii import anyascii
from pydicom.valuerep import PersonName
from sqlalchemy.orm import Session

from daemon import measures
from daemon.dicom.times import parse_date
from daemon.reports import wording
from daemon.reports.drawing import with_findings
from daemon.reports.instance import algorithm_version
from daemon.reports.objects import EyeReport, ReportedPhoto, StudyReport, Version
from daemon.reports.panel import font_folder
from daemon.reports.study import read_parts
from daemon.runtime.store import Store
from daemon.settings import Settings
from daemon.trends import words
from daemon.trends.trend import Extent
from db.terms import Change
from pipeline import geometry
from pipeline.terms import Attention, Eye, Region

log = logging.getLogger(__name__)

_TEMPLATE = Path(__file__).with_name("report.typ")
_LARGE, _SMALL = 768, 256  # pixels: whole eighths of a preview
_LEAST_SPAN_DEG = 12  # of a chart, so that noise does not look like a trend
_URGENCY = (Attention.URGENT, "narrowed", "progressed", Attention.REVIEW, Attention.RETAKE, "caution", Attention.NONE)
_HEBREW = "\u0590"
_NO_FONT = "This server has no font for some letters, so the text is transliterated."


def study_pdf(session: Session, settings: Settings, patient_id: int | None, study_id: int) -> bytes:
    """As things stand now, whether or not anything was sent. Raises LookupError if there is no photo to report."""
    for part in read_parts(session, Store(settings), study_id):
        if part.filed_under == patient_id and part.report.photos:
            report = replace(part.report, removed=[])
            return render_pdf(report, Version(1, "", datetime.now(UTC)), settings.time_zone)
    raise LookupError("This study has no analysed photo of this patient")


def render_pdf(report: StudyReport, version: Version, zone: tzinfo) -> bytes:
    """PDF/A-2b, which embeds its fonts and allows no letter to be missing."""
    page = _page(report, version, zone)
    try:
        return _typeset(json.dumps(page))
    except typst.TypstError:  # any other fault comes again
        log.warning("A name cannot be printed. Are fonts-noto-core and fonts-noto-cjk installed?")
    return _typeset(json.dumps(_transliterated(page) | {"notes": [*_transliterated(page["notes"]), _NO_FONT]}))


@cache
def _fonts() -> typst.Fonts:
    return typst.Fonts(include_embedded_fonts=False, font_paths=[font_folder()])


def _typeset(page: str) -> bytes:
    # matplotlib's Last Resort has a box for every letter, and its TeX fonts have other letters in their places.
    families = [name for name in _fonts().families() if not name.startswith(("Last Resort", "cm"))]
    families.sort(
        key=lambda name: (name != "DejaVu Sans", name != "Noto Sans CJK JP", not name.startswith("Noto Sans"))
    )
    inputs = {"page": page, "fonts": json.dumps(families)}
    return typst.compile(_TEMPLATE, font_paths=_fonts(), sys_inputs=inputs, pdf_standards=["a-2b"])


def _transliterated(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _transliterated(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_transliterated(each) for each in value]
    return "°".join(map(anyascii, value.split("°"))) if isinstance(value, str) else value


def _page(report: StudyReport, version: Version, zone: tzinfo) -> dict[str, Any]:
    person, eyes = report.addressee, {eye.side: eye for eye in report.eyes}
    days = sorted({photo.taken_on.isoformat() for photo in report.photos if photo.taken_on})
    born = parse_date(person.birth_date)
    details = {
        "Patient ID": person.identifier + (f" ({person.issuer})" if person.issuer else ""),
        "Born": born and born.isoformat(),
        "Photographed": ", ".join(days),
        "Accession": report.accession_number,
    }
    shown = {region for photo in report.photos for region in wording.found_regions(photo.analysis.result)}
    legend = [(measures.REGION_NAMES[each], measures.REGION_COLOURS[each]) for each in Region if each in shown]
    software = f" by fundusd {algorithm_version(report.photos)}".rstrip()
    return {
        "title": wording.TITLE,
        "names": _names(person.name),
        "details": [(label, value) for label, value in details.items() if value],
        "version": version.number > 1 and f"Version {version.number}",
        "news": wording.replaces(version),
        "headlines": _headlines(report),
        "eyes": [_eye(eyes[side], report) if side in eyes else _no_eye(side, report) for side in (Eye.RIGHT, Eye.LEFT)]
        if eyes
        else [],
        "photos": [_thumbnail(photo, stands_alone=not eyes) for photo in report.photos],
        "legend": [("Temporal veins", measures.VEIN_COLOUR), *legend] if report.photos else [],
        "notes": [*wording.photo_notes(report), *map(wording.removal, report.removed)],
        "explanation": wording.EXPLANATION if report.photos else None,
        "disclaimer": measures.DISCLAIMER,
        "made": f"Written {datetime.now(zone):%Y-%m-%d %H:%M %z}{software}",
    }


def _names(name: str) -> list[str]:
    """Each of its spellings: alphabetic, ideographic and phonetic. The family name comes first."""
    names = []
    for spelling in map(PersonName, name.split("=")):
        others = " ".join(filter(None, (spelling.given_name, spelling.middle_name, spelling.name_suffix)))
        takes_comma = spelling.family_name[:1] < _HEBREW  # Latin, Greek, Cyrillic and Armenian
        names.append((", " if takes_comma else " ").join(filter(None, (spelling.family_name, others))))
    return list(filter(None, names)) or ["No name"]


def _headlines(report: StudyReport) -> list[dict[str, str]]:
    """What needs attention, the most pressing first."""
    lines: list[tuple[str, str]] = []
    for eye in report.eyes:
        visit, name = eye.visit, wording.side(eye.side)
        if visit.attention not in (None, Attention.NONE):
            lines.append((str(visit.attention), f"{name}: {wording.attention(visit).lower()}"))
        if visit.change is Change.NARROWED:
            lines.append(("narrowed", f"{name}: the arcade has narrowed"))
        if visit.change is Change.WIDENED:
            lines.append(("caution", f"{name}: the arcade has widened"))
        if visit.progressed:
            lines.append(("progressed", f"{name}: new lesions"))
    for photo in wording.unjudged(report):
        result = photo.analysis.result
        if photo.misfiled:
            is_alarming = result.attention in (Attention.URGENT, Attention.REVIEW)
            whose = ", and has signs of disease: find out whose it is" * is_alarming
            lines.append(("caution", f"Photo {photo.number} is misfiled{whose}"))
        elif result.attention not in (None, Attention.NONE):
            lines.append((str(result.attention), f"{wording.photo_name(photo)}: {wording.attention(result).lower()}"))
        elif result.attention is None:
            lines.append(("caution", f"Photo {photo.number} could not be analysed"))
    if report.addressee.unfiled and report.photos:
        lines.append(("caution", "Check whose photos these are"))
    if not report.photos:
        lines.append(("caution", wording.NOTHING_LEFT))
    elif not lines and any(eye.visit.attention is None for eye in report.eyes):
        lines.append(("caution", "An eye could not be graded"))
    lines = sorted(lines, key=lambda line: _URGENCY.index(line[0])) or [(Attention.NONE, wording.NO_PROMPT)]
    return [{"tone": tone, "text": text} for tone, text in lines]


def _no_eye(side: str, report: StudyReport) -> dict[str, Any]:
    has_photo = any(photo.side == side for photo in report.photos)
    return {"name": wording.side(side), "absent": "No verdict: see the notes." if has_photo else "Not photographed."}


def _eye(eye: EyeReport, report: StudyReport) -> dict[str, Any]:
    visit = eye.visit
    own = [photo for photo in report.photos if photo.side == eye.side and photo.is_drawn and not photo.misfiled]
    alarming = visit.attention in (Attention.URGENT, Attention.REVIEW)
    shown = max(own, key=lambda photo: (alarming and photo.raised, photo.image_id == visit.image_id), default=None)
    rows = {
        "Retinopathy, estimated": None if visit.grade is None else wording.grade(visit.grade),
        "Maculopathy": {True: "Yes", False: "No", None: None}[visit.maculopathy],
        **{
            measures.REGION_NAMES[region]: _extent(region, each, bool(visit.progressed))
            for region, each in visit.regions.items()
        },
        measures.ANGLE.name: None if visit.angle_deg is None else measures.ANGLE.format(visit.angle_deg),
    }
    headline = wording.headline(visit)
    slope = visit.slope_deg_per_year is not None and visit.slope_interval and words.slope(visit)
    return {
        "name": wording.side(eye.side),
        "tone": (visit.attention or "caution") if headline == wording.attention(visit) else "narrowed",
        "attention": headline,
        "reason": " ".join(filter(None, (visit.attention_reason, wording.PROGRESSED if visit.progressed else None))),
        "verification": visit.verification,
        "picture": shown and _picture(shown, _LARGE),
        "caption": shown and f"Photo {shown.number}",
        "rows": [(label, value) for label, value in rows.items() if value],
        "change": wording.CHANGES[visit.change],
        "alert": visit.change in (Change.NARROWED, Change.WIDENED),
        "comparison": wording.change(eye) + (f" Slope {slope}.".replace(" %", "\xa0%") if slope else ""),
        "chart": _chart(eye),
    }


def _extent(region: Region, extent: Extent, progressed: bool) -> str | None:
    """Short of progression, what is new or gone is no more than repeat photos show, and would only alarm."""
    if region in (Region.FAZ, Region.NONPERFUSION) and extent.count:  # for these the area matters, not the count
        return (
            f"{words.percent(extent.field_share)} of the field"
            if extent.area_mm2 is None
            else f"{extent.area_mm2:.3f} mm²"
        )
    changes = [f"{count} {word}" for count, word in ((extent.new_count, "new"), (extent.gone_count, "gone")) if count]
    return (
        f"{extent.count} ({', '.join(changes)})"
        if changes and progressed
        else str(extent.count)
        if extent.count
        else None
    )


def _chart(eye: EyeReport) -> dict[str, Any] | None:
    """The angle at each visit since the baseline, on axes from 0 to 1."""
    visits = [*eye.earlier, eye.visit]
    points = [(each.date, each.angle_deg, each.change) for each in visits if each.date and each.angle_deg is not None]
    if len(points) < 2:
        return None
    (first, baseline, _), (last, _, _), noise = points[0], points[-1], eye.visit.threshold_deg or 0
    angles = [baseline - noise, baseline + noise, *(angle for _, angle, _ in points)]
    middle, span = (max(angles) + min(angles)) / 2, max(_LEAST_SPAN_DEG, 1.25 * (max(angles) - min(angles)))
    days = max(1, (last - first).days)
    return {
        "points": [
            {
                "x": (day - first).days / days,
                "y": 0.5 - (angle - middle) / span,
                "label": measures.ANGLE.format(angle),
                "date": day.isoformat(),
                "alert": change in (Change.NARROWED, Change.WIDENED),
            }
            for day, angle, change in points
        ],
        "band": noise / span,
    }


def _thumbnail(photo: ReportedPhoto, stands_alone: bool) -> dict[str, Any]:
    """Beside a verdict it shows no angle of its own, so that an eye has one."""
    result = photo.analysis.result
    state = "Misfiled" if photo.misfiled else wording.photo_prompt(result)[0]
    angle = f", {measures.ANGLE.format(result.openness.angle_deg)}" if result.openness and stands_alone else ""
    return {
        "picture": _picture(photo, _LARGE if stands_alone else _SMALL) if photo.is_drawn else None,
        "name": wording.photo_name(photo),
        "state": state + angle,
        "tone": "caution" if photo.misfiled else result.attention or "caution",
    }


def _picture(photo: ReportedPhoto, side: int) -> str:
    """A JPEG inside an SVG, which is how Typst takes a picture as text and so needs no file on disk."""
    pixels, _ = with_findings(
        photo.analysis, drawn := max(side, 2 * _SMALL)
    )  # or the lines would cover a small picture
    pixels = geometry.halve(pixels) if side < drawn and min(pixels.shape[:2]) > 1 else pixels
    jpeg = b64encode(simplejpeg.encode_jpeg(pixels, 82, colorsubsampling="422")).decode()
    size = 'height="{}" width="{}"'.format(*pixels.shape)
    return f'<svg xmlns="http://www.w3.org/2000/svg" {size}><image {size} href="data:image/jpeg;base64,{jpeg}"/></svg>'
