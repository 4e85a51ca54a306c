"""From an eye's photos to the verdict on each of its visits. Pure: `refresh` reads and writes the rows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from functools import partial
from itertools import pairwise

from daemon.verdicts import arcade, findings, identity
from daemon.verdicts.arcade import ArcadeVerdict
from daemon.verdicts.findings import Detailed, SignOff, own_finding
from daemon.verdicts.lesions import Progress
from daemon.verdicts.photos import FiledPhoto, Pair, Photos, by_visit, day_of, decided
from db.terms import Act, Change
from pipeline.retinopathy.eye import Finding


@dataclass(frozen=True)
class VisitVerdict:
    own: Photos  # those that show this eye
    misfiled: Mapping[FiledPhoto, str]  # with the reason
    arcade: ArcadeVerdict
    finding: Finding | None
    graded_by: str | None
    verification: SignOff | None
    progress: Progress = field(default_factory=Progress)

    @property
    def photos(self) -> Photos:
        return [*self.own, *self.misfiled]

    @property
    def day(self) -> date | None:
        return day_of(self.own) or day_of(self.photos)

    @property
    def shown(self) -> FiledPhoto:
        """The photo that stands for the arcade."""
        return next((photo for photo in self.own if photo in self.arcade.counted), self.photos[0])

    @property
    def raised(self) -> Photos:
        """The photos that bear out its attention, the worst first."""
        if self.finding is None or self.finding.attention == "none":
            return []
        found = {photo: own_finding(photo).finding for photo in self.own}
        is_prompt = bool(findings.level(self.finding))
        alike = [photo for photo in self.own if bool(findings.level(found[photo])) == is_prompt]
        return sorted(alike, key=lambda photo: (-findings.level(found[photo]), -(photo.score or 0))) or self.own[:1]


def newest_fingerprint(photos: Sequence[FiledPhoto]) -> str:
    """No change is measured across two. A reviewer's correction of an old result is no sign of a newer one."""
    return max(photos, key=lambda photo: (not photo.corrected, photo.result_id)).fingerprint


def timeline(
    photos: Sequence[FiledPhoto],
    pair: Pair,
    detailed: Detailed = own_finding,
    fellow_eye: Callable[[int], Photos] = lambda _: (),
) -> list[VisitVerdict]:
    """`fellow_eye` gives the other eye's photos in a study."""
    if not photos:
        return []
    visits = by_visit(photos)
    misfiled = identity.misfiled(visits, pair)
    own = [[photo for photo in visit if photo not in misfiled] for visit in visits]
    starts = sorted({0, len(own), *(at for at, visit in enumerate(own) if decided(visit, Act.BASELINE))})
    fingerprint = newest_fingerprint(photos)
    arcades = [each for start, end in pairwise(starts) for each in _follow(own[start:end], fingerprint, pair)]
    verdicts = []
    for visit, kept, opening in zip(visits, own, arcades, strict=True):
        strangers = {photo: misfiled[photo] for photo in visit if photo in misfiled}
        finding, graded_by = findings.judge(kept, partial(fellow_eye, visit[0].study_id), detailed)
        opening = opening if kept else replace(opening, reason=strangers[visit[0]])
        verdicts.append(VisitVerdict(kept, strangers, opening, finding, graded_by, findings.verification(kept)))
    return verdicts


def _follow(visits: Sequence[Photos], fingerprint: str, pair: Pair) -> list[ArcadeVerdict]:
    """While the true baseline waits to be reprocessed, no later visit may pass for it, or for stable against it."""
    verdicts = arcade.follow(visits, fingerprint, pair)
    first = next((each for each in verdicts if each.counted and each.reason in (None, arcade.OTHER_VERSION)), None)
    if first is None or first.reason is None:
        return verdicts
    return [
        ArcadeVerdict(Change.NOT_COMPARABLE, arcade.PRIORS_BEHIND, each.angle_deg, counted=each.counted)
        if each.change in (Change.BASELINE, Change.STABLE)
        else each
        for each in verdicts
    ]
