"""How soon a person should look at one picture, and the sentence that says why."""

from collections.abc import Mapping

from pipeline.results import Lesions, Result, Retinopathy
from pipeline.terms import Attention, Kind, Region

SUSPECTED_FROM = 0.5
GRADE_SCORES = (0.4, 0.55, 0.75, 0.9)
"""The scores at which a colour photo's grades 1 to 4 begin."""
NO_MACULA = "The macula is not in the picture, or cannot be placed."
_DOUBTFUL_FROM = 0.25
_WIDE_NONPERFUSION = 0.05  # of the field: about three disc areas

_NOUNS = {
    Region.HAEMORRHAGE: ("haemorrhage", "haemorrhages"),
    Region.HARD_EXUDATE: ("hard exudate", "hard exudates"),
    Region.SOFT_EXUDATE: ("soft exudate", "soft exudates"),
    Region.MICROANEURYSM: ("microaneurysm", "microaneurysms"),
    Region.NONPERFUSION: ("area of non-perfusion", "areas of non-perfusion"),
    Region.HYPERFLUORESCENCE: ("hyperfluorescent spot", "hyperfluorescent spots"),
}
_STAGES = {1: "mild", 2: "moderate", 3: "severe", 4: "proliferative or treated"}
_AT_THE_FOVEA = "Hard exudate within one disc diameter of the fovea."


def grade_of(score: float) -> int:
    return sum(score >= start for start in GRADE_SCORES)


def attend(result: Result, unreadable: str | None, small: bool = False) -> tuple[Attention, str]:
    """`unreadable` says why the macula cannot be read. Disease that shows in a poor photo still counts.

    A `small` photo shows early lesions only faintly, so it is raised on less.
    """
    found = result.retinopathy
    if found and found.suspected:
        closed = found.regions.get(Region.NONPERFUSION)
        urgent = found.maculopathy or (found.grade or 0) >= 3 or (closed and closed.field_share > _WIDE_NONPERFUSION)
        return Attention.URGENT if urgent else Attention.REVIEW, _signs(found)
    if result.vein_hidden:
        return Attention.REVIEW, "Something in the eye, such as blood or a membrane, covers a major vein."
    if unreadable:
        return Attention.RETAKE, unreadable
    if small and found and (found.score or 0) >= _DOUBTFUL_FROM:
        return Attention.REVIEW, "Faint signs, which a photo this small can neither confirm nor rule out."
    if result.kind is Kind.OCTA:
        return Attention.NONE, "The avascular zone was measured. OCT angiograms are not graded."
    if found and _listed(found.regions):
        return Attention.NONE, "The few outlined spots do not add up to more than mild retinopathy."
    return Attention.NONE, "No sign of retinopathy, with a readable macula."


def _signs(found: Retinopathy) -> str:
    stage = f"Signs of {_STAGES[found.grade]} retinopathy" if found.grade else "Signs of retinopathy"
    evidence = _listed(found.regions)
    sentence = f"{stage}: {evidence}." if evidence else f"{stage} in the picture as a whole; no lesion is outlined."
    return f"{_AT_THE_FOVEA} {sentence}" if found.maculopathy else sentence


def _listed(regions: Mapping[Region, Lesions]) -> str:
    counts = {region: regions[region].count for region in _NOUNS if region in regions}
    return ", ".join(f"{count} {_NOUNS[region][count > 1]}" for region, count in counts.items() if count)
