"""The dates along the bottom of a patient's charts."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import date

import numpy as np

LEAST_GAP = 15  # a little more than a mark is wide
LABEL_GAP = 64
MOST_TICKS = 6


class TimeAxis:
    """Even in time, but stretched where visits would lie too close to be told apart or clicked."""

    def __init__(self, limits: tuple[date, date], eyes: Sequence[Sequence[date]], left: float, right: float) -> None:
        visits = sorted({each for days in eyes for each in _ordinals(days)})
        self._ordinals = np.array([limits[0].toordinal(), *visits, limits[1].toordinal()])
        spans, width = np.diff(self._ordinals), right - left
        least, gaps = min(LEAST_GAP, width / len(spans)), width * spans / spans.sum()
        self.is_stretched = bool((gaps < least).any())
        is_short = np.zeros(len(spans), bool)
        while (gaps < least - 1e-6).any():
            is_short |= gaps < least - 1e-6
            gaps = np.where(is_short, least, (width - least * is_short.sum()) * spans / spans[~is_short].sum())
        self._places = left + np.concatenate([[0], gaps.cumsum()])
        self.labels: list[tuple[float, str]] = []
        finer = [tick for months in (12, 6) for tick in _month_ticks(*limits, months)] if self.is_stretched else []
        for day, label in (*_ticks(*limits), *finer):
            (at,) = self.places([day])
            if all(abs(at - taken) >= LABEL_GAP for taken, _ in self.labels):
                self.labels.append((at, label))

    def places(self, days: Sequence[date]) -> list[float]:
        """Of one eye's visits, in order."""
        return [round(float(at), 1) for at in np.interp(list(_ordinals(days)), self._ordinals, self._places)]


def _ordinals(days: Sequence[date]) -> Iterator[float]:
    """A second visit on one day comes a little later."""
    earlier: Counter[date] = Counter()
    for day in days:
        yield day.toordinal() + earlier[day] / (earlier[day] + 1)
        earlier[day] += 1


def _ticks(first: date, last: date) -> Iterator[tuple[date, str]]:
    days = (last - first).days
    if days < 90:
        for ordinal in range(first.toordinal() + 6, last.toordinal() - 2, 14):
            day = date.fromordinal(ordinal)
            yield day, f"{day.day} {day:%b}"
    else:
        step = next((months for months in (1, 2, 3, 6, 12, 24, 60, 120) if days / 30.4 / months <= MOST_TICKS), 600)
        yield from _month_ticks(first, last, step)


def _month_ticks(first: date, last: date, step: int) -> Iterator[tuple[date, str]]:
    for months in range(math.ceil((12 * first.year + first.month) / step) * step, 12 * last.year + last.month, step):
        day = date(months // 12, months % 12 + 1, 1)
        yield day, f"{day:%Y}" if step >= 12 else f"{day:%b %Y}"
