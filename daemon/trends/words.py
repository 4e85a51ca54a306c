"""How a trend's values are written for people."""

from daemon.measures import ANGLE, ATTENTION_NAMES, EYE_NAMES, Measure
from daemon.trends.trend import EyeTrend, Trend, TrendVisit
from pipeline.terms import Attention, Eye, View

ABSENT = "–"
THRESHOLDS = "Each change has its own threshold: 1 pair in 50 of such photos of an unchanged eye differs by more."
UPDATING = "Some of this patient's images are still being fetched or analysed, so this history may change."


def angle(degrees: float | None) -> str:
    return ABSENT if degrees is None else ANGLE.format(degrees)


def signed(degrees: float | None) -> str:
    if degrees is None:
        return ABSENT
    return f"{degrees:+.1f}°" if round(degrees, 1) else "0.0°"


def percent(share: float) -> str:
    """Three microaneurysms are a ten-thousandth of the field, and must not read as none."""
    return "<0.001 %" if 0 < share < 5e-6 else f"{100 * share:.3f} %"


def measured(measure: Measure, value: float | None) -> str:
    return ABSENT if value is None else measure.format(value)


def remarks(visit: TrendVisit) -> list[str]:
    """What a visit's numbers do not say."""
    is_raised = visit.attention not in (None, Attention.NONE)
    found = [
        is_raised and f"{ATTENTION_NAMES[Attention(str(visit.attention))]}: {visit.attention_reason}",
        visit.reason if not (is_raised and visit.reason == visit.attention_reason) else None,
        visit.veins not in (None, "both") and f"The change is the {visit.veins} half-angle's alone.",
        visit.progressed and "There are new lesions.",
        *(f"Image {each.image_id} is misfiled." for each in visit.images if each.misfiled),
        visit.verification,
    ]
    return [each for each in found if isinstance(each, str)]


def unusual_view(eye: EyeTrend, visit: TrendVisit) -> str:
    """Why the visit's lesion areas cannot be set beside the others', if they cannot."""
    views = [each.view for region, each in visit.regions.items() if not eye.is_in_usual_view(region, each)]
    return f"{(views[0] or View.OTHER).capitalize()} view: not comparable" if views else ""


def eye_name(side: str) -> str:
    return EYE_NAMES[Eye(side)]


def interval(eye: EyeTrend | TrendVisit) -> str:
    return " to ".join(map(signed, eye.slope_interval or ()))


def slope(eye: EyeTrend | TrendVisit) -> str:
    if eye.slope_deg_per_year is None:
        return "no slope yet"
    return f"{signed(eye.slope_deg_per_year)} a year (95 % interval {interval(eye)})"


def patient(trend: Trend) -> str:
    return f"Patient {trend.patient_id}" + (f" (issuer {trend.issuer})" if trend.issuer else "")
