"""Times each feature through the interface that users call."""

import json
import statistics
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from pydicom import uid

from benchmarks.timing.meters import peak_memory, seconds, show, time_analyze
from benchmarks.timing.pictures import ANGIOGRAM, LARGE, SMALL, pictures, visits, write_files
from daemon.analysis import analyse_files
from daemon.demo.child import Child, running_daemon
from daemon.demo.pacs import Pacs
from daemon.dicom.parsing import encode
from pipeline.analyser import Analyser
from pipeline.terms import Options

_BATCH_TARGETS = {SMALL: 0.25, LARGE: 0.6, ANGIOGRAM: None}


@dataclass(frozen=True)
class Setting:
    data: Path | None
    count: int
    scratch: Path
    u: float


def analyze(setting: Setting) -> None:
    """The target is held against the larger batch, start-up included."""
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
    show("one 12-megapixel JPEG: the command", time_analyze(setting.scratch / f"{LARGE} {count}" / "00000")[0], "s")


def daemon(setting: Setting) -> None:
    """One daemon with default settings, and 12-megapixel photos throughout."""
    files = pictures(LARGE, setting.data)
    with Pacs() as pacs, running_daemon(pacs.address) as child, peak_memory(child.process.pid) as peaks:
        push = partial(_push_to_report, pacs, child, files)
        push(2, "warm", lambda: None)
        show("push to SR, idle (median)", push(setting.count, "idle", lambda: None) / setting.u, "U", most=1.5)
        for count in (setting.count, 10 * setting.count):
            archive = [encode(visit) for visit in visits(files, count, f"archive{count}-")]
            folder = write_files(archive, count, setting.scratch / f"archive {count}")
            show(f"import of {count}", count / seconds(partial(child.command, "import", str(folder))), "/s")
        for arguments in (("--help",), ("status",), ("trend", "idle0")):
            show(f"fundusd {arguments[0]}", seconds(partial(child.command, *arguments), 5), "s", most=0.7)
        stored = 2 + 12 * setting.count
        reprocess = partial(child.command, "reprocess", "--all", "--force")
        show(f"reprocess of {stored}", stored / seconds(reprocess), "/s")
        busy = push(setting.count, "busy", lambda: reprocess("--no-wait"))
        show("push to SR, during reprocessing (median)", busy / setting.u, "U", most=3)
    show("memory of the listener", peaks.pop(child.process.pid), "MB", most=200)
    show("memory of the largest worker", max(peaks.values()), "MB", most=1500)


def _push_to_report(
    pacs: Pacs, child: Child, files: list[bytes], count: int, patients: str, before: Callable[[], object]
) -> float:
    """The median seconds from the end of a photo's C-STORE to the end of its SR's."""
    delays = []
    for photo in visits(files, count, patients):
        before()
        pacs.push(photo, child.port)
        report = child.wait_for(partial(pacs.find, photo), "a report")
        delays.append(pacs.stored_at[report.SOPInstanceUID] - pacs.stored_at[photo.SOPInstanceUID])
        child.wait_for(partial(pacs.find, photo, uid.SecondaryCaptureImageStorage), "an overlay")
    return statistics.median(delays)
