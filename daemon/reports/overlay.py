"""The picture that a clinician reads: the findings drawn on the photo, and their numbers beside it."""

from datetime import date

import cv2
import numpy as np
import simplejpeg
from PIL import Image, ImageDraw

from daemon import measures
from daemon.analysis.result import Analysis
from daemon.measures import ANGLE
from daemon.reports import wording
from daemon.reports.drawing import draw_findings
from daemon.reports.objects import ChangeStatement
from daemon.reports.panel import ALERT, BACKGROUND, MUTED, TEXT, Panel, font
from pipeline.arrays import Pixels
from pipeline.results import Lesions, Result, Retinopathy
from pipeline.terms import Kind, Status

_SIDE = 1024


def render_overlay(analysis: Analysis, comparison: ChangeStatement | None = None) -> Pixels:
    """RGB. It names no patient. The analysis must have a preview."""
    photo, panel = _photo(analysis), _panel(analysis, comparison)
    page = Image.new("RGB", (photo.width + panel.width, max(photo.height, panel.height)))
    page.paste(photo, (0, (page.height - photo.height) // 2))
    page.paste(BACKGROUND, (photo.width, 0, *page.size))
    page.paste(panel, (photo.width, 0))
    return np.asarray(page)


def _photo(analysis: Analysis) -> Image.Image:
    pixels = simplejpeg.decode_jpeg(analysis.preview)
    if (scale := _SIDE / max(pixels.shape[:2])) > 1:
        pixels = cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_CUBIC)
    result = analysis.result
    label_at = draw_findings(pixels, result) if result.size else None
    photo = Image.fromarray(pixels)
    if label_at is not None and result.openness:
        label = ANGLE.format(result.openness.angle_deg)
        ImageDraw.Draw(photo).text(
            tuple(label_at), label, TEXT, font(24, True), anchor="mm", stroke_width=2, stroke_fill=BACKGROUND
        )
    return photo


def _panel(analysis: Analysis, comparison: ChangeStatement | None) -> Image.Image:
    result, panel = analysis.result, Panel()
    panel.text(wording.side(result), 28, bold=True)
    panel.text(wording.subject(analysis), colour=MUTED)
    if result.openness:
        _arcade(panel, result)
    elif result.status is not Status.MEASURED:
        panel.section()
        panel.text("No arcade angle" if result.kind is Kind.COLOUR else "Not measured", 24, ALERT, bold=True)
    for caveat in wording.caveats(result):
        panel.text(caveat, colour=ALERT if result.openness else TEXT)
    if comparison:
        _change(panel, comparison)
    if result.retinopathy:
        _retinopathy(panel, result.retinopathy)
    panel.section()
    panel.text(measures.DISCLAIMER, 13, MUTED)
    return panel.finish()


def _arcade(panel: Panel, result: Result) -> None:
    openness = result.openness
    assert openness
    panel.section(ANGLE.name)
    panel.text(ANGLE.format(openness.angle_deg), 50, measures.VEIN_COLOUR, bold=True)
    halves = (ANGLE.format(half) for half in (openness.superior_angle_deg, openness.inferior_angle_deg))
    panel.row("Superior / inferior", " / ".join(halves))
    panel.text("At the disc, between the temporal veins (light blue) at 0.75 of the distance to the fovea.", 13, MUTED)


def _change(panel: Panel, comparison: ChangeStatement) -> None:
    panel.section("Earlier visits")
    quiet = comparison.change in ("baseline", "stable")
    panel.text(wording.CHANGES[comparison.change], 24, TEXT if quiet else ALERT, bold=True)
    previous = (comparison.previous_date, comparison.previous_angle_deg, comparison.change_from_previous_deg)
    baseline = (comparison.baseline_date, comparison.baseline_angle_deg, comparison.change_from_baseline_deg)
    _visit(panel, "Previous", *previous)
    if baseline != previous:
        _visit(panel, "Baseline", *baseline)
    if comparison.slope_deg_per_year is not None:
        interval = comparison.slope_interval
        limits = f" ({interval[0]:+.1f} to {interval[1]:+.1f})" if interval else ""
        panel.row("Per year (95 %)" if interval else "Per year", f"{comparison.slope_deg_per_year:+.1f}°{limits}")
    panel.text(wording.explain(comparison), *((16, TEXT) if comparison.reason else (13, MUTED)))


def _visit(panel: Panel, name: str, day: date | None, angle: float | None, change: float | None) -> None:
    if angle is not None:
        panel.row(f"{name} {day or ''}", ANGLE.format(angle) + ("" if change is None else f"  ({change:+.1f}°)"))


def _retinopathy(panel: Panel, retinopathy: Retinopathy) -> None:
    panel.section("Regions: count · area")
    for region, lesions in retinopathy.regions.items():
        panel.row(measures.REGION_NAMES[region], _extent(lesions), measures.REGION_COLOURS[region])
        if lesions.circularity is not None:
            perimeter = f"{lesions.perimeter_mm:.2f} mm" if lesions.perimeter_mm else f"{lesions.perimeter_px:.0f} px"
            panel.text(f"Perimeter {perimeter}, circularity {lesions.circularity:.2f}", 13, MUTED)
    if retinopathy.suspected is not None:
        panel.section()
        suspected = bool(retinopathy.suspected)
        panel.text(measures.review_prompt(suspected), 16, ALERT if suspected else TEXT, bold=suspected)
        if retinopathy.score is not None:
            panel.text(f"Score {measures.SCORE.format(retinopathy.score)} of 1", 13, MUTED)


def _extent(lesions: Lesions) -> str:
    if not lesions.count:
        return "none found"
    area = f"{lesions.area_px} px" if lesions.area_mm2 is None else f"{lesions.area_mm2:.3f} mm²"
    return f"{lesions.count}  ·  {area}"
