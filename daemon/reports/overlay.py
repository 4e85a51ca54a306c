"""The picture that a photographer or clinician reads at once: one photo's findings, and their numbers beside it."""

from collections.abc import Iterable

import numpy as np
from PIL import Image, ImageDraw

from daemon import measures
from daemon.analysis.result import Analysis
from daemon.measures import ANGLE
from daemon.reports import wording
from daemon.reports.drawing import with_findings
from daemon.reports.objects import ReportedPhoto
from daemon.reports.panel import ALERT, BACKGROUND, MUTED, TEXT, Panel, font
from pipeline.arrays import Pixels
from pipeline.results import Lesions, Result, Retinopathy
from pipeline.terms import Attention, Kind, Status

_SIDE = 1024
_BANNERS = {Attention.URGENT: "#ff7a70", Attention.REVIEW: ALERT, Attention.RETAKE: "#8ec9ff", Attention.NONE: MUTED}


def render_overlay(analysis: Analysis, photo: ReportedPhoto | None = None, news: Iterable[str] = ()) -> Pixels:
    """RGB. It names no patient. The analysis must have a preview."""
    picture, panel = _picture(analysis), _panel(analysis, photo, news)
    page = Image.new("RGB", (picture.width + panel.width, max(picture.height, panel.height)))
    page.paste(picture, (0, (page.height - picture.height) // 2))
    page.paste(BACKGROUND, (picture.width, 0, *page.size))
    page.paste(panel, (picture.width, 0))
    return np.asarray(page)


def render_notice(title: str, sentences: Iterable[str]) -> Pixels:
    """Takes the place of an overlay that no longer holds."""
    panel = Panel()
    panel.banner(title, ALERT)
    for sentence in sentences:
        panel.text(sentence, 18)
    panel.section()
    panel.text(measures.DISCLAIMER, 13, MUTED)
    return np.asarray(panel.finish())


def _picture(analysis: Analysis) -> Image.Image:
    pixels, label_at = with_findings(analysis, _SIDE)
    picture = Image.fromarray(pixels)
    if label_at is not None and (openness := analysis.result.openness):
        label = ANGLE.format(openness.angle_deg)
        ImageDraw.Draw(picture).text(
            tuple(label_at), label, TEXT, font(24, True), anchor="mm", stroke_width=2, stroke_fill=BACKGROUND
        )
    return picture


def _panel(analysis: Analysis, photo: ReportedPhoto | None, news: Iterable[str]) -> Image.Image:
    result, panel = analysis.result, Panel()
    panel.text(wording.photo_name(photo) if photo else wording.side(result.eye), 26, bold=True)
    kind = measures.KIND_NAMES[result.kind] if result.kind else "Picture"
    panel.text(f"{kind}, frame {analysis.frame}" if analysis.frame else kind, colour=MUTED)
    for sentence in filter(None, [*news, wording.exclusion(photo) if photo else None]):
        panel.text(sentence, 16, ALERT, bold=True)
    if result.attention:
        prompt, reason = wording.photo_prompt(result)
        panel.banner(prompt, _BANNERS[result.attention])
        panel.text(reason)
    _arcade(panel, result, photo)
    if result.retinopathy:
        _retinopathy(panel, result.retinopathy)
    panel.section()
    if photo:
        panel.text("This photo alone. The study's report has each eye's verdict and its change over time.", 13, MUTED)
    panel.text(measures.DISCLAIMER, 13, MUTED)
    return panel.finish()


def _arcade(panel: Panel, result: Result, photo: ReportedPhoto | None) -> None:
    if openness := result.openness:
        panel.section(ANGLE.name)
        panel.text(ANGLE.format(openness.angle_deg), 50, measures.VEIN_COLOUR, bold=True)
        halves = (ANGLE.format(half) for half in (openness.superior_angle_deg, openness.inferior_angle_deg))
        panel.row("Superior / inferior", " / ".join(halves))
        where = "At the disc, between the temporal veins (light blue) at 0.75 of the distance to the fovea."
        panel.text(where, 13, MUTED)
    elif result.status is not Status.MEASURED:
        panel.section()
        panel.text("No arcade angle" if result.kind is Kind.COLOUR else "Not measured", 24, ALERT, bold=True)
    if single := result.single_vein:
        panel.row(f"{single.vein.capitalize()} half-angle", ANGLE.format(single.angle_deg))
    if result.reason and result.reason != result.attention_reason:
        panel.text(result.reason)
    for caveat in wording.trace_caveats(result, photo):
        panel.text(caveat, colour=ALERT)


def _retinopathy(panel: Panel, retinopathy: Retinopathy) -> None:
    panel.section("Regions: count · area")
    for region, lesions in retinopathy.regions.items():
        panel.row(measures.REGION_NAMES[region], _extent(lesions), measures.REGION_COLOURS[region])
        if lesions.circularity is not None:
            perimeter = f"{lesions.perimeter_mm:.2f} mm" if lesions.perimeter_mm else f"{lesions.perimeter_px:.0f} px"
            panel.text(f"Perimeter {perimeter}, circularity {lesions.circularity:.2f}", 13, MUTED)
    if retinopathy.score is not None:
        panel.section("Retinopathy")
        if retinopathy.grade is not None:
            panel.row("Estimated grade", wording.grade(retinopathy.grade))
        if retinopathy.maculopathy is not None:
            panel.row("Maculopathy", "Yes" if retinopathy.maculopathy else "No")
        panel.row("Score", f"{measures.SCORE.format(retinopathy.score)} of 1")


def _extent(lesions: Lesions) -> str:
    if not lesions.count:
        return "none found"
    area = f"{lesions.area_px} px" if lesions.area_mm2 is None else f"{lesions.area_mm2:.3f} mm²"
    return f"{lesions.count}  ·  {area}"
