"""Whether two sets of details can be one person's. Pure: `db.identity` reads and writes the rows."""

import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date
from difflib import SequenceMatcher

from db.names import fold

PLACEHOLDERS_UNTIL = date(1901, 1, 1)
"""Devices write 1 January 1900, or the like, for a date of birth that nobody typed."""

ALIKE = 0.7
"""Of two words' letters: Müller and Mueller share 0.92, Ann and Anna 0.86."""


@dataclass(frozen=True)
class Details:
    names: Sequence[str]  # as in DICOM; the present one first
    birth_date: date | None
    sex: str | None = None


@dataclass(frozen=True)
class _Name:
    script: str
    family: list[str]
    given: list[str]

    @property
    def words(self) -> list[str]:
        return [*self.family, *self.given, "".join(self.family + self.given)]


def real_birth_date(day: date | None) -> date | None:
    return day if day and day > PLACEHOLDERS_UNTIL else None


def conflict(known: Details, claimed: Details) -> str | None:
    """What differs too much for one person. What is missing on either side says nothing."""
    born = real_birth_date(known.birth_date), real_birth_date(claimed.birth_date)
    if all(born) and born[0] != born[1]:
        return "date of birth"
    if set(known.names) & set(claimed.names):
        return None
    pairs = [(a, b) for a in _spellings(known.names) for b in _spellings(claimed.names) if a.script == b.script]
    if not pairs:
        return None
    if not all(born):
        return None if any(_is_respelt(a, b) for a, b in pairs) else "name"
    if {known.sex, claimed.sex} == {"M", "F"} and not any(_given_alike(a, b) for a, b in pairs):
        return "first name and sex"  # twins
    return None if any(_any_alike(a.words, b.words) for a, b in pairs) else "name"


def _spellings(names: Iterable[str]) -> list[_Name]:
    found = []
    for spelling in (each for name in names for each in name.split("=")):
        family, given, middle, *_ = (*spelling.split("^"), "", "")
        if letter := next(filter(str.isalpha, spelling), None):
            script = unicodedata.name(unicodedata.normalize("NFKC", letter)[0], "").partition(" ")[0]
            found.append(_Name(script, fold(family).split(), fold(f"{given} {middle}").split()))
    return found


def _is_respelt(a: _Name, b: _Name) -> bool:
    """Typed otherwise, abridged, or with its parts in another order."""
    if a.words[-1] == b.words[-1]:
        return True
    if a.given and b.given:
        families = [*a.family, "".join(a.family)], [*b.family, "".join(b.family)]
        in_order = _any_alike(*families) and _given_alike(a, b)
        return in_order or (_any_alike(a.family, b.given) and _any_alike(a.given, b.family))
    shorter, longer = sorted((a.family + a.given, b.family + b.given), key=len)
    return all(_any_alike([word], longer) for word in shorter)


def _given_alike(a: _Name, b: _Name) -> bool:
    return _any_alike(a.given, b.given) or any(
        x.startswith(y) or y.startswith(x) for x in a.given[:1] for y in b.given[:1]
    )


def _any_alike(these: Sequence[str], those: Sequence[str]) -> bool:
    return any(SequenceMatcher(None, a, b).ratio() >= ALIKE for a in these for b in those)
