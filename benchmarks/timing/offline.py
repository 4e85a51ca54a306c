"""Times `fundusd analyze`."""

import json
import statistics
from collections import Counter

from benchmarks.timing.meters import Setting, show, time_analyze
from benchmarks.timing.pictures import ANGIOGRAM, LARGE, SMALL, pictures, write_files
from daemon.analysis.files import analyse_files
from pipeline.analyser import Analyser
from pipeline.terms import Options

_BATCH_TARGETS = {SMALL: 0.12, LARGE: 0.18, ANGIOGRAM: None}


def analyze(setting: Setting) -> None:
    """The target is held against the larger batch, start-up included. With AVX2 alone, the large photo's is 0.25 U."""
    analyser = Analyser("cpu", 1)
    analyser.warm_up()
    for kind, target in _BATCH_TARGETS.items():
        files = pictures(kind, setting.data)
        print(f" {kind}")
        took = {}
        for count in (setting.count, 10 * setting.count):
            folder = write_files(files, count, setting.scratch / f"{kind} {count}")
            took[count], memory, lines = time_analyze(folder, "--device", "cpu")
            show(f"{count} files: the command", took[count], "s")
            show(f"{count} files: its largest process", memory, "MB", most=1500)
        show("each file, start-up included", took[count] / count / setting.u, "U", most=target)
        show("each further file", (took[count] - took[setting.count]) / (count - setting.count) / setting.u, "U")
        print(f"  outcomes: {dict(Counter(json.loads(line)['status'] for line in lines.splitlines()))}")
        stages = [analyse_files([data], Options(), analyser)[0].result.seconds for data in files[: setting.count]]
        means = (f"{stage} {1000 * statistics.mean(each.get(stage, 0) for each in stages):.0f}" for stage in stages[0])
        print(f"  ms a stage, on one core: {', '.join(means)}")
    one = statistics.median(time_analyze(setting.scratch / f"{LARGE} {count}" / "00000")[0] for _ in range(5))
    show("one 12-megapixel JPEG: the command (median)", one / setting.u, "U", most=2.5)
