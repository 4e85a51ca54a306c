"""Times the papers' searches inside a whole analysis, on one core."""

import statistics
from pkgutil import resolve_name
from time import perf_counter
from unittest.mock import patch

from benchmarks.timing.meters import Setting, show
from benchmarks.timing.pictures import ANGIOGRAM, SMALL, pictures
from daemon.analysis.files import analyse_files
from pipeline.analyser import Analyser
from pipeline.terms import Method, Options

_STEPS = {
    "all four curves on the trace": (Method.DEFAULT, SMALL, "pipeline.arcade.assembly.fit_models", 30),
    "the spline's RANSAC": (Method.SPLINE, SMALL, "pipeline.papers.arcade.search_spline", 100),
    "the Jacobi series' BUMDA": (Method.JACOBI, SMALL, "pipeline.papers.arcade.search_jacobi", 100),
    "region growing": (Method.REGION_GROWING, ANGIOGRAM, "pipeline.retinopathy.measure.outline_as_published", 50),
}


def methods(setting: Setting) -> None:
    analyser = Analyser("cpu", 1)
    for name, (method, kind, step, most) in _STEPS.items():
        files = 3 * pictures(kind, setting.data)
        show(name, 1000 * _median_seconds(step, files, Options(method), analyser), "ms", most=most)


def _median_seconds(step: str, files: list[bytes], options: Options, analyser: Analyser) -> float:
    function, times = resolve_name(step), []

    def timed(*arguments: object, **keywords: object) -> object:
        began = perf_counter()
        outcome = function(*arguments, **keywords)
        times.append(perf_counter() - began)
        return outcome

    with patch(step, timed):
        analyse_files(files, options, analyser)
    return statistics.median(times)
