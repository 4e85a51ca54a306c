"""Finds the photos that are filed under an eye but show another."""

from collections.abc import Sequence
from dataclasses import dataclass

from daemon.verdicts.photos import FiledPhoto, Pair, Photos, decided
from db.terms import Act, Concern

MOST_TRIED = 5
"""Bounds the work where one ID, such as a test patient's, holds many people's eyes."""

ANOTHER_EYE = "Its vessels do not match this eye's other photos: it may be another patient's, or the other eye."
TWO_EYES = "The photos filed under this eye show different eyes, and nothing tells which is the right one."


@dataclass(frozen=True)
class _Group:
    """How the eye's photos match one of them."""

    first: FiledPhoto
    alike: set[FiledPhoto]
    unlike: set[FiledPhoto]
    support: tuple[int, int, int]  # higher for more visits, then for an earlier one, then for more photos


def misfiled(visits: Sequence[Photos], pair: Pair) -> dict[FiledPhoto, str]:
    """Each with the reason. The eye is the one that most visits show, so a wrong first photo is set apart in time."""
    place = {photo: number for number, photos in enumerate(visits) for photo in photos}
    found = {photo: photo.reason or ANOTHER_EYE for photo in place if photo.side is None}
    groups = _groups({photo: at for photo, at in place.items() if photo.side and photo.has_signature}, pair)
    if not groups:
        return found
    best = max(groups, key=lambda group: group.support)
    rivals = [group for group in groups if group.first in best.unlike]
    strangers = best.unlike.union(*(group.alike for group in rivals)) - best.alike
    for photo in list(strangers):  # two views may overlap too little, and each still match a third
        nearest = sorted(best.alike - {best.first}, key=lambda each: (abs(place[each] - place[photo]), each.preference))
        if any(pair(each, photo).same_eye for each in nearest[:1]):
            strangers.remove(photo)
    doubts = dict.fromkeys(strangers, ANOTHER_EYE)
    if any(group.support == best.support and group.first in strangers for group in rivals):
        doubts = dict.fromkeys(strangers | best.alike, TWO_EYES)
    return found | {photo: why for photo, why in doubts.items() if not _is_vouched_for(photo)}


def _groups(place: dict[FiledPhoto, int], pair: Pair) -> list[_Group]:
    groups: list[_Group] = []
    untried = list(place)
    while untried and len(groups) < MOST_TRIED:
        first = untried[0]
        answers = {photo: photo is first or pair(first, photo).same_eye for photo in place}
        alike, unlike = ({photo for photo, same in answers.items() if same is wanted} for wanted in (True, False))
        seen_at = {place[photo] for photo in alike}
        groups.append(_Group(first, alike, unlike, (len(seen_at), -min(seen_at), len(alike))))
        untried = [photo for photo in untried if photo not in alike]
        if len({place[photo] for photo in untried}) < max(group.support[0] for group in groups):
            break
    return groups


def _is_vouched_for(photo: FiledPhoto) -> bool:
    return any(each.value["concern"] == Concern.MISFILED for each in decided([photo], Act.DISMISS))
