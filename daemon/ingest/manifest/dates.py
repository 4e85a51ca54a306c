"""A column of dates as people write them. The order of day and month is settled for the whole column, or not at all."""

import re
import warnings
from collections.abc import Mapping
from contextlib import suppress
from datetime import date, datetime
from functools import lru_cache

from dateutil import parser

from daemon.exceptions import Problem
from daemon.ingest.manifest.terms import DateOrder

_NUMBERS = re.compile(r"(\d\d?)\s*([-./ ])\s*(\d\d?)\s*[-./ ]\s*(\d{4}|\d\d)\.?((?:[ T,].*)?)")
_YEAR_FIRST = re.compile(r"(\d{4})\s*[-./:年 ]\s*(\d\d?)\s*[-./:月 ]\s*(\d\d?)[.日]?((?:[ T,].*)?)")
_COMPACT = re.compile(r"(\d{4})(\d\d)(\d\d)(?:\.0)?((?:[ T_]?\d.*)?)")
_USUAL_TIME = re.compile(r"([0-9]{2}:[0-9]{2}(:[0-9]{2})?)?")
_MONTH_NAME = re.compile(r"jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec", re.IGNORECASE)
_ORDER_NAMES = {DateOrder.DMY: "day first", DateOrder.MDY: "month first", DateOrder.YMD: "year first"}
_FILLERS = datetime(2000, 1, 1), datetime(2004, 3, 3)  # noqa: DTZ001 (what differs under these was not written)


def settle_order(texts: Mapping[int, str], column: str) -> DateOrder:
    """The one order in which the dates, given by row, all make sense. Raises Problem."""
    readings: dict[int, dict[DateOrder, datetime]] = {}
    for text, row in {text: row for row, text in reversed(list(texts.items()))}.items():
        if numbers := _NUMBERS.fullmatch(text):
            orders = [each for each in DateOrder if each is not DateOrder.YMD or numbers[2] == "-"]
            if possible := {order: moment for order in orders if (moment := read_date(text, order))}:
                readings[row] = possible
    fitting = [order for order in DateOrder if all(order in each for each in readings.values())]
    if not fitting:
        witnesses = {next(iter(each)): row for row, each in sorted(readings.items(), reverse=True) if len(each) == 1}
        cases = ", but ".join(f"row {row} has {texts[row]!r}, {_ORDER_NAMES[each]}" for each, row in witnesses.items())
        raise Problem(f"The column {column} mixes orders of day and month: {cases}. Write them all in one way.")
    for row, possible in sorted(readings.items()):
        if len({possible[order] for order in fitting}) > 1:
            choices = " or ".join(f"{possible[order]:%-d %B %Y} (--date-order {order})" for order in fitting)
            raise Problem(
                f"Day and month are ambiguous in the whole column {column}: "
                f"{texts[row]!r} in row {row} could be {choices}."
            )
    return fitting[0]


def read_date(text: str, order: DateOrder, latest: date | None = None) -> datetime | None:
    """None if it is no whole date. A two-digit year is the last such year that is not after `latest`, or today."""
    if numbers := _NUMBERS.fullmatch(text):
        parts = dict(zip(order, numbers.group(1, 3, 4), strict=True))
        year, month, day, rest = parts["y"], parts["m"], parts["d"], numbers[5]
    elif numbers := _YEAR_FIRST.fullmatch(text) or _COMPACT.fullmatch(text):
        year, month, day, rest = numbers.groups()
    elif _MONTH_NAME.search(text):
        moment = _parse(text)
        return moment and (moment if str(moment.year) in text else _in_century(moment, latest))
    else:
        return None
    with suppress(ValueError):
        whole = date(int(year) + (2000 if len(year) <= 2 else 0), int(month), int(day))
        moment = _on_day(whole, rest.strip(" T,_"))
        if moment and moment.date() == whole:
            return _in_century(moment, latest) if len(year) <= 2 else moment
    return None


def _on_day(day: date, clock: str) -> datetime | None:
    """dateutil is slow, so it reads only the unusual times."""
    return (
        datetime.fromisoformat(f"{day} {clock}".strip()) if _USUAL_TIME.fullmatch(clock) else _parse(f"{day} {clock}")
    )


@lru_cache(2**15)
def _parse(text: str) -> datetime | None:
    with suppress(ValueError, OverflowError), warnings.catch_warnings(action="ignore"):  # of a zone's unknown name
        first, second = (parser.parse(text, default=filler, dayfirst=not text[:4].isdecimal()) for filler in _FILLERS)
        return first if first == second else None
    return None


def _in_century(moment: datetime, latest: date | None) -> datetime:
    moment = moment.replace(year=2000 + moment.year % 100)
    past = moment.year <= (latest or datetime.now().astimezone().date()).year or moment.year == 2000
    return moment if past else moment.replace(year=moment.year - 100)
