"""When a picture was taken, from dates that may be missing, placeholders, or the day of an export."""

import re
from collections.abc import Iterator
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo

from pydicom.dataset import Dataset

from daemon.dicom.parsing import text

_PLAUSIBLE_YEARS = range(1950, 2100)
_CLOCK_EPOCHS = (date(1970, 1, 1), date(1980, 1, 1))
_LONGEST_STUDY = timedelta(days=2)
_ZONE_ERROR = timedelta(hours=14)  # of a site east of Greenwich whose time zone is left at UTC


def acquisition_time(header: Dataset, zone: tzinfo) -> datetime | None:
    """The first real date of acquisition, content, series and study, in the file's own offset or else in `zone`."""
    arrived = datetime.now(UTC)
    return next((each for each in _stated_times(header, zone) if not is_after_arrival(each, arrived)), None)


def is_after_arrival(taken: datetime, arrived: datetime) -> bool:
    """Such a date is a wrong clock's, and would stand as the eye's latest visit for years."""
    return taken.date() > arrived.astimezone(taken.tzinfo).date() and taken - arrived > _ZONE_ERROR


def _stated_times(header: Dataset, zone: tzinfo) -> Iterator[datetime]:
    zone = stated_offset(header) or zone
    stamp = text(header, "AcquisitionDateTime")
    if day := _real_date(stamp[:8]):
        yield datetime.combine(day, parse_time(stamp[8:]) or time(), _offset(stamp[-5:]) or zone)
    for level in ("Acquisition", "Content", "Series", "Study"):
        day = _real_date(text(header, f"{level}Date"))
        if day and (level == "Acquisition" or not _is_export_day(header, day)):
            yield datetime.combine(day, parse_time(text(header, f"{level}Time")) or time(), zone)


def stated_offset(header: Dataset) -> timezone | None:
    return _offset(text(header, "TimezoneOffsetFromUTC"))


def parse_date(value: str) -> date | None:
    """YYYYMMDD, also with the dots or dashes of old devices."""
    match = re.fullmatch(r"(\d{4})[.-]?(\d\d)[.-]?(\d\d)", value)
    try:
        return date(*map(int, match.groups())) if match else None
    except ValueError:
        return None


def parse_time(value: str) -> time | None:
    match = re.match(r"([01]\d|2[0-3])(?::?([0-5]\d)(?::?([0-5]\d|60)(?:\.(\d{1,6}))?)?)?", value)
    if not match:
        return None
    hour, minute, second, fraction = match.groups("0")
    return time(int(hour), int(minute), min(int(second), 59), int(fraction.ljust(6, "0")))


def is_real_date(day: date) -> bool:
    """Not a placeholder, nor the day on which a reset clock starts."""
    return day.year in _PLAUSIBLE_YEARS and day not in _CLOCK_EPOCHS


def _real_date(value: str) -> date | None:
    day = parse_date(value)
    return day if day and is_real_date(day) else None


def _is_export_day(header: Dataset, day: date) -> bool:
    """An archive that converts an old exam stamps the series with the day on which it made the file."""
    study = _real_date(text(header, "StudyDate"))
    return bool(study and day - study > _LONGEST_STUDY and day == parse_date(text(header, "InstanceCreationDate")))


def _offset(value: str) -> timezone | None:
    match = re.fullmatch(r"([+-])(0\d|1[0-4])([0-5]\d)", value)
    return timezone(int(f"{match[1]}1") * timedelta(hours=int(match[2]), minutes=int(match[3]))) if match else None
