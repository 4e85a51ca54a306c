"""Which lesions are new and which have gone, within the retina that two visits both show."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import astuple, dataclass

import cv2
import numpy as np

from pipeline import geometry
from pipeline.arrays import Mask, Pixels, Points, Values
from pipeline.comparison.records import PairedChange
from pipeline.comparison.signature import Signature
from pipeline.terms import Region
from pipeline.vessels import frame

type Carry = Callable[[Points], Points]
type _Family = tuple[Region, ...]

# A small haemorrhage in one photo is a microaneurysm in the next, so a lesion is sought among all of its colour.
_FAMILIES = ((Region.MICROANEURYSM, Region.HAEMORRHAGE), (Region.HARD_EXUDATE, Region.SOFT_EXUDATE))
_WEIGHTS = {Region.HARD_EXUDATE: 1 / 3}  # one patch is outlined as many specks, and so is a reflex
_ALLOWANCE = 7
_SAME_PLACE = 0.035  # in D
_RIM = 0.08  # in D: left out of every field
_LEAST_DETAIL = 0.8  # share of one photo's vessels that another must show at a place, for lesions to be ruled out there
_DETAIL_REACH = 0.2  # in D
_LEAST_SHARED_AREA = 0.5  # in D²
_GRID_STEP = 9  # px of the frame


@dataclass(frozen=True, eq=False)
class OutlinedPhoto:
    """A colour photo whose lesions were looked for. No other kind of picture has a signature."""

    signature: bytes
    size: tuple[int, int]
    outlines: Mapping[Region, Sequence[Points]]  # as in `Lesions`


@dataclass(frozen=True)
class ClassChange:
    new_count: int
    gone_count: int
    kept_count: int  # of the later visit's lesions in the shared retina, those that were there before
    new_area_d2: float  # with what old lesions have grown by
    gone_area_d2: float


@dataclass(frozen=True)
class LesionChange:
    classes: Mapping[Region, ClassChange]
    shared_area_d2: float
    progressed: bool  # more has come than gone, by more than in 49 of 50 repeat photos


def compare_lesions(
    earlier: Sequence[OutlinedPhoto], later: Sequence[OutlinedPhoto], pairs: Mapping[tuple[int, int], PairedChange]
) -> LesionChange | None:
    """`pairs[i, j]` is `compare(earlier[i].signature, later[j].signature)`; any may be missing.

    None where the visits share too little readable retina. A lesion that several views show counts once.
    """
    mappings = {key: pair.mapping for key, pair in pairs.items() if pair.mapping}
    before, after = [_Chart(photo) for photo in earlier], [_Chart(photo) for photo in later]
    forwards: dict[tuple[int, int], Carry] = {(i, j): mapping.carry for (i, j), mapping in mappings.items()}
    backwards: dict[tuple[int, int], Carry] = {(j, i): mapping.carry_back for (i, j), mapping in mappings.items()}
    now, then = _Visit(after, before, backwards, forwards), _Visit(before, after, forwards, backwards)
    shared = now.shared_area()
    if shared < _LEAST_SHARED_AREA:
        return None
    classes = {}
    for family in _FAMILIES:
        for region in family:
            if all(region in photo.outlines for photo in (*earlier, *later)):
                (new, kept, grown), (gone, _, lost) = now.unmatched(region, family), then.unmatched(region, family)
                classes[region] = ClassChange(new, gone, kept, grown, lost)
    return LesionChange(classes, shared, has_progressed(classes))


def has_progressed(classes: Mapping[Region, ClassChange]) -> bool:
    """Repeat photos of a sick eye differ in many faint lesions, so the allowance grows with what is there already."""
    counts = [_WEIGHTS.get(region, 1) * np.array(astuple(each)[:3]) for region, each in classes.items()]
    new, gone, kept = sum(counts, np.zeros(3))
    return bool(new - gone > _ALLOWANCE + 0.5 * (gone + kept))


class _Chart:
    """One photo's lesions and readable retina, at the frame's scale. Its methods take the image's pixels."""

    def __init__(self, photo: OutlinedPhoto) -> None:
        self._signature = signature = Signature.from_bytes(photo.signature)
        self._image_size, self._side = photo.size, round(2 * signature.field_radius)
        centring = geometry.similarity(signature.field_centre, np.full(2, signature.field_radius), 1)
        self._to_chart = geometry.compose(centring, signature.to_frame)
        self._masks = {region: self._filled(outlines) for region, outlines in photo.outlines.items()}
        self._near: dict[_Family, Values] = {}
        inside = np.minimum(signature.vessels, 1).astype(np.float32)
        sums = (
            cv2.resize(each, None, fx=1 / 8, fy=1 / 8, interpolation=cv2.INTER_AREA)
            for each in (np.sqrt(signature.vessels - inside), inside)
        )
        vessels, area = (cv2.GaussianBlur(each, (0, 0), _DETAIL_REACH * frame.D / 16) for each in sums)
        self._detail = (vessels + 0.01 * vessels.mean()) / (area + 0.01 * area.mean())

    def _filled(self, outlines: Sequence[Points]) -> Mask:
        canvas = np.zeros((self._side, self._side), np.uint8)
        if not outlines:
            return canvas
        corners = np.rint(geometry.apply(self._to_chart, np.concatenate(outlines))).astype(np.int32)
        return cv2.fillPoly(canvas, np.split(corners, np.cumsum(list(map(len, outlines)))[:-1]), 1)

    def lesions(self, region: Region) -> tuple[Points, Values]:
        """Every pixel of the class, and the number of the lesion that it belongs to."""
        y, x = np.divmod(np.flatnonzero(self._masks[region].view(bool)), self._side)
        labels = cv2.connectedComponents(self._masks[region])[1][y, x] if len(x) else x
        return geometry.apply(geometry.invert(self._to_chart), np.column_stack([x, y])), labels

    def grid(self) -> Points:
        stops = np.arange(0, self._side, _GRID_STEP)
        return geometry.apply(geometry.invert(self._to_chart), np.dstack(np.meshgrid(stops, stops)).reshape(-1, 2))

    def detail(self, points: Points) -> Values:
        """How much of the vessels can be seen around each point; 0 outside the field."""
        signature, in_frame = self._signature, geometry.apply(self._signature.to_frame, points)
        rim = _RIM * frame.D / geometry.scale_of(signature.to_frame)
        inside = np.linalg.norm(in_frame - signature.field_centre, axis=1) < signature.field_radius - _RIM * frame.D
        inside &= ((points > rim / 2) & (points < np.subtract(self._image_size, rim / 2))).all(axis=1)
        return np.asarray(_looked_up(self._detail, in_frame / 16 - 0.5) * inside)

    def has_near(self, points: Points, family: _Family) -> Mask:
        if family not in self._near:
            lesions: Pixels = np.max([self._masks[region] for region in family if region in self._masks], axis=0)
            reach = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * round(_SAME_PLACE * frame.D) + 1,) * 2)
            self._near[family] = cv2.dilate(lesions, reach)
        return np.asarray(_looked_up(self._near[family], geometry.apply(self._to_chart, points)) > 0)


def _looked_up(picture: Values, points: Points) -> Values:
    x, y = np.rint(points).clip(0, np.subtract(picture.shape[::-1], 1)).astype(int).T
    return np.asarray(picture[y, x])


@dataclass(frozen=True, eq=False)
class _Visit:
    """One visit's photos, seen against the other's. The maps are keyed by (from, to)."""

    own: list[_Chart]
    others: list[_Chart]
    there: Mapping[tuple[int, int], Carry]
    back: Mapping[tuple[int, int], Carry]

    def shared_area(self) -> float:
        count = 0
        for index, chart in enumerate(self.own):
            points = chart.grid()
            repeated = _any([self.own[k].detail(at) > 0 for k, at in self._in_earlier_views(index, points)], points)
            count += int((_shared(chart, points, self._in_others(index, points)) & ~repeated).sum())
        return count * (_GRID_STEP / frame.D) ** 2

    def unmatched(self, region: Region, family: _Family) -> tuple[int, int, float]:
        """Of its lesions in the shared retina: how many the other visit lacks, how many it has, the area it lacks."""
        lacked, kept, area = 0, 0, 0
        for index, chart in enumerate(self.own):
            points, labels = chart.lesions(region)
            if not len(points):
                continue
            in_others = self._in_others(index, points)
            shared = _shared(chart, points, in_others)
            found = _any([other.has_near(at, family) for other, at in in_others], points)
            repeated = _any(
                [self.own[k].has_near(at, family) for k, at in self._in_earlier_views(index, points)], points
            )
            counted = np.setdiff1d(labels[shared], labels[repeated])
            matched = int(np.isin(counted, labels[found]).sum())
            lacked, kept = lacked + len(counted) - matched, kept + matched
            area += int((shared & ~found & ~repeated).sum())
        return lacked, kept, area / frame.D**2

    def _in_others(self, index: int, points: Points) -> list[tuple[_Chart, Points]]:
        return [(self.others[to], carry(points)) for (source, to), carry in self.there.items() if source == index]

    def _in_earlier_views(self, index: int, points: Points) -> list[tuple[int, Points]]:
        """In this visit's photos that come before it, each reached by way of one of the other visit's."""
        routes = {to: via for via, to in self.back if to < index and (index, via) in self.there}
        return [(to, self.back[via, to](self.there[index, via](points))) for to, via in routes.items()]


def _shared(chart: _Chart, points: Points, in_others: Sequence[tuple[_Chart, Points]]) -> Mask:
    """Where one of the other visit's photos is nearly as clear as this one, or clearer."""
    here = chart.detail(points)
    return _any([(here > 0) & (other.detail(at) > _LEAST_DETAIL * here) for other, at in in_others], points)


def _any(masks: list[Mask], points: Points) -> Mask:
    return np.asarray(np.any(masks, axis=0)) if masks else np.zeros(len(points), bool)
