"""Reads a search's parameters. An unknown one is refused: ignoring it would give more than was asked for."""

import re
from calendar import monthrange
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import date

from fastapi import HTTPException

from daemon.web.fhir.resources import Json

DEFAULT_COUNT = 50
LARGEST_COUNT = 200
MOST_VALUES = 100
GENERAL = frozenset({"_count", "_page", "_format", "_pretty", "_total"})
_TO_PATIENT = re.compile(r"^(patient|subject)(:Patient)?([.:]identifier)?$")
_DATE = re.compile(r"(eq|ne|gt|lt|ge|le|sa|eb)?(\d{4})(?:-(\d\d)(?:-(\d\d)(T\d\d:\d\d[\d:.Z+ -]*)?)?)?", re.ASCII)


@dataclass(frozen=True)
class Token:
    system: str | None  # None matches any, and an empty one only what has none
    value: str

    def is_in(self, concepts: Iterable[Json]) -> bool:
        codings = (coding for concept in concepts for coding in concept["coding"])
        return any(self.system in (None, each["system"]) and self.value in ("", each["code"]) for each in codings)


class Parameters:
    """A repeated parameter must hold each time; of the values between its commas, any one."""

    def __init__(self, pairs: Sequence[tuple[str, str]], known: Collection[str]) -> None:
        self._pairs = [(_TO_PATIENT.sub(_canonical, name), value) for name, value in pairs]
        if sum(1 + value.count(",") for _, value in pairs) > MOST_VALUES:
            raise HTTPException(400, f"A search may have at most {MOST_VALUES} values.")
        for name, value in self._pairs:
            if name not in known and name not in GENERAL:
                raise HTTPException(
                    400, f"The parameter {name[:40]!r} is not supported; these are: {', '.join(known)}."
                )
            if not value or not value.isprintable():
                raise HTTPException(400, f"The parameter {name} has no usable value.")

    def one(self, name: str, pattern: str, expected: str) -> str | None:
        values = [value for key, value in self._pairs if key == name]
        if len(values) > 1 or (values and not re.fullmatch(pattern, values[0], re.ASCII)):
            raise HTTPException(400, f"Give {name} once, as {expected}.")
        return values[0] if values else None

    @property
    def count(self) -> int:
        return min(LARGEST_COUNT, int(self.one("_count", r"\d{1,9}", "a number") or DEFAULT_COUNT))

    @property
    def page(self) -> tuple[int, int]:
        """The patient to begin with, and how many of their resources were on earlier pages."""
        first, _, skipped = (self.one("_page", r"\d{1,9}-\d{1,9}", "the next link has it") or "0-0").partition("-")
        return int(first), int(skipped)

    def tokens(self, name: str) -> list[list[Token]]:
        return [[_token(each) for each in _split(value, ",")] for key, value in self._pairs if key == name]

    def days(self, name: str) -> Callable[[date | None], bool]:
        """Tells whether a day matches. A missing one matches only where nothing is asked."""
        asked = [[_comparison(each) for each in value.split(",")] for key, value in self._pairs if key == name]
        return lambda day: all(day and any(matches(day) for matches in either) for either in asked)


def _canonical(found: re.Match[str]) -> str:
    return "patient.identifier" if found[3] else "patient"


def _split(value: str, separator: str) -> list[str]:
    """A backslash keeps the next character from separating."""
    parts = [""]
    for piece in re.findall(r"\\.|.", value):
        if piece == separator:
            parts.append("")
        else:
            parts[-1] += piece
    return parts


def _token(text: str) -> Token:
    *system, value = (re.sub(r"\\(.)", r"\1", part) for part in _split(text, "|"))
    if len(system) > 1 or not (value or any(system)):
        raise HTTPException(400, "Write a token as VALUE, SYSTEM|VALUE or |VALUE, with \\ before any , or | in them.")
    return Token(system[0] if system else None, value)


def _comparison(text: str) -> Callable[[date], bool]:
    """A visit is known to the day, so it counts as both before and after any time of that day."""
    try:
        prefix, year, month, day, time = _DATE.fullmatch(text).groups()  # type: ignore[union-attr]
        first = date(int(year), int(month or 1), int(day or 1))
        last = first if day else date(first.year, int(month or 12), monthrange(first.year, int(month or 12))[1])
    except AttributeError, ValueError:
        raise HTTPException(
            400, "Write a date as 2025, 2025-03 or 2025-03-04, after eq, ne, gt, lt, ge or le."
        ) from None
    comparisons: dict[str, Callable[[date], bool]] = {
        "eq": lambda found: first <= found <= last,
        "ne": lambda found: not first <= found <= last,
        "ge": lambda found: found >= first,
        "le": lambda found: found <= last,
        "gt": lambda found: found >= last if time else found > last,
        "lt": lambda found: found <= first if time else found < first,
        "sa": lambda found: found > last,
        "eb": lambda found: found < first,
    }
    return comparisons[prefix or "eq"]
