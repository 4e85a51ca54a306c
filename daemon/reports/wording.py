"""Sentences that the SR and the overlay share."""

from daemon.analysis.result import Analysis
from daemon.measures import ANGLE, EYE_NAMES, FOVEA_ESTIMATED, KIND_NAMES
from daemon.reports.objects import ChangeStatement
from pipeline.results import Result

CHANGES = {
    "baseline": "Baseline",
    "stable": "Stable",
    "narrowed": "Narrowed",
    "widened": "Widened",
    "not_comparable": "Not comparable",
}


def side(result: Result) -> str:
    return EYE_NAMES[result.eye] if result.eye else "Side unknown"


def subject(analysis: Analysis) -> str:
    """The kind of picture, and the frame if there was a choice."""
    kind = KIND_NAMES[analysis.result.kind] if analysis.result.kind else "Picture"
    return f"{kind}, frame {analysis.frame}" if analysis.frame else kind


def caveats(result: Result) -> list[str]:
    """Why there is no measurement, or what to know about it."""
    estimated = result.fovea_estimated and result.openness
    return [sentence for sentence in (result.reason, estimated and FOVEA_ESTIMATED) if sentence]


def explain(comparison: ChangeStatement) -> str:
    """What the verdict means."""
    if comparison.change == "baseline":
        return "No earlier visit of this eye is comparable; later ones are compared with this."
    if comparison.change == "not_comparable" or comparison.threshold_deg is None:
        return comparison.reason or ""
    extent = "within" if comparison.change == "stable" else "beyond"
    noise = ANGLE.format(comparison.threshold_deg)
    return f"The change from baseline is {extent} the {noise} by which repeat photos can differ."
