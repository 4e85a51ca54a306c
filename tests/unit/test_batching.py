"""Decoding and analysis overlap, and nothing runs far ahead."""

import threading
from itertools import count, islice

import pytest

from daemon.analysis.batching import CPU_GROUP, GPU_GROUP, GPU_LANES, BatchAnalyser
from daemon.analysis.files import prepare
from pipeline.terms import Options
from tests.support.photos import encode
from tests.support.standin import Analyser, photo

FILES = [encode(photo(100 + number)) for number in range(GPU_GROUP * GPU_LANES)]


class Held(Analyser):
    """Begins each group only when `wait` returns."""

    def __init__(self, wait):
        super().__init__(None)
        self._wait = wait

    def analyse(self, photos, options):
        self._wait()
        return super().analyse(photos, options)


def angles(analyses):
    return [each.result.openness.angle_deg for each in analyses]


def test_a_gpu_has_several_groups_under_way_and_their_order_is_kept():
    together = threading.Barrier(GPU_LANES, timeout=30)
    analyses = BatchAnalyser(Held(together.wait), 2, on_gpu=True).analyse(FILES, prepare, Options())
    assert angles(analyses) == [100 + number for number in range(len(FILES))]


def test_the_next_files_are_decoded_during_an_analysis():
    both = threading.Barrier(2, timeout=30)
    waits = iter([both.wait, lambda: None])

    def decode(number):
        if number == CPU_GROUP:
            both.wait()
        return prepare(FILES[number])

    analyses = BatchAnalyser(Held(lambda: next(waits)()), 1, on_gpu=False).analyse(
        range(CPU_GROUP + 1), decode, Options()
    )
    assert angles(analyses) == [100 + number for number in range(CPU_GROUP + 1)]


@pytest.mark.parametrize("on_gpu", [False, True])
def test_an_endless_list_is_read_only_a_little_ahead(on_gpu):
    numbers = count()
    analyses = BatchAnalyser(Analyser(None), 2, on_gpu).analyse(numbers, lambda _: prepare(FILES[0]), Options())
    assert angles(islice(analyses, 3)) == [100] * 3
    assert next(numbers) <= GPU_GROUP * (GPU_LANES + 3)
