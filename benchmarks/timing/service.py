"""Times the daemon with its default settings, and the commands that work with it."""

import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import httpx
import psutil
from prometheus_client.parser import text_string_to_metric_families
from pydicom.uid import SecondaryCaptureImageStorage

from benchmarks.timing.meters import Setting, peak_memory, seconds, show, time_analyze
from benchmarks.timing.pictures import LARGE, SMALL, pictures, visits, write_files
from daemon.demo.child import COMMAND, Child, running_daemon
from daemon.demo.pacs import Pacs
from daemon.dicom.parsing import encode

_PAUSE_SECONDS = 0.3  # for the objects that follow
_UPKEEP_SECONDS = 6  # until the objects that were delivered are deleted


def daemon(setting: Setting) -> None:
    print(f" {LARGE}")
    live(setting)
    reprocessing(setting)
    for kind in (LARGE, SMALL):
        print(f" {kind}")
        importing(setting, kind)


def live(setting: Setting) -> None:
    began, files = time.perf_counter(), pictures(LARGE, setting.data)
    with warm_daemon() as (pacs, child, site), peak_memory(child.process.pid) as peaks:
        show("serve, until its workers are warm", time.perf_counter() - began, "s")
        push = partial(_push_to_overlay, pacs, child, files, setting.count)
        show("push to overlay, idle (median)", push("idle", lambda: None) / setting.u, "U", most=0.5)
        print(f"  ms a stage: {_stages(site.get('/metrics').raise_for_status().text)}")
        for arguments in (("--help",), ("status",), ("trend", "idle0")):
            show(f"fundusd {arguments[0]}", seconds(partial(child.command, *arguments), 3), "s", most=0.7)
        busy = push("busy", partial(child.command, "reprocess", "--all", "--force", "--no-wait"))
        show("push to overlay, during reprocessing (median)", busy / setting.u, "U")
    show("memory of the listener", peaks.pop(child.process.pid), "MB", most=200)
    show("memory of the largest worker", max(peaks.values()), "MB", most=1500)


def reprocessing(setting: Setting) -> None:
    """Of eyes with five visits. The daemon's time includes its timers, which tick however few images pass."""
    count = 4 * setting.count
    folder = archive(setting.data, setting.scratch, LARGE, count, 5)
    with warm_daemon() as (_, child, _):
        process = psutil.Process(child.process.pid)
        for name, options in (("no reports", ()), ("reported before", ("--send",))):
            child.command("import", str(folder), *options)
            time.sleep(_UPKEEP_SECONDS if options else 0)
            before = sum(process.cpu_times()[:2])
            took = seconds(partial(child.command, "reprocess", "--all", "--force"))
            own = sum(process.cpu_times()[:2]) - before
            show(f"reprocess of {count}, {name}", count / took, "/s")
            show("  the daemon's own processor time, each", 1000 * own / count, "ms", most=8)


def importing(setting: Setting, kind: str) -> None:
    """Of eyes with two visits, from the command's start to its end."""
    count = 6 * setting.count
    folder = archive(setting.data, setting.scratch, kind, count, 2)
    analyze = time_analyze(folder, "--device", "cpu")[0]
    show(f"analyze of {count}", analyze, "s")
    command = [*COMMAND, "import", str(folder), "--data-dir", str(setting.scratch / f"{kind} data")]
    alone = seconds(partial(subprocess.run, command, capture_output=True, check=True))
    show("import of the same, over analyze", alone / analyze, "×", most=1.15)
    with warm_daemon() as (_, child, _):
        beside = seconds(partial(child.command, "import", str(folder)))
    show("  with a daemon running", beside / analyze, "×", most=1.15)


@contextmanager
def warm_daemon(settings: str = "") -> Iterator[tuple[Pacs, Child, httpx.Client]]:
    with Pacs() as pacs, running_daemon(pacs.address, f'destinations = ["{pacs.address}"]\n{settings}') as child:
        address, token = child.site_address().split("#token=")
        with httpx.Client(base_url=address, headers={"Authorization": f"Bearer {token}"}, trust_env=False) as site:
            child.wait_for(lambda: site.get("/healthz").is_success, "the workers")
            yield pacs, child, site


def archive(data: Path | None, scratch: Path, kind: str, count: int, visits_an_eye: int) -> Path:
    files = [encode(visit) for visit in visits(pictures(kind, data), count, "archive", visits_an_eye)]
    return write_files(files, count, scratch / f"{kind}, {visits_an_eye} visits")


def _push_to_overlay(
    pacs: Pacs, child: Child, files: list[bytes], count: int, patients: str, before: Callable[[], object]
) -> float:
    """The median seconds from the end of a photo's C-STORE to the end of its overlay's. Most have earlier visits."""
    delays = []
    for photo in visits(files, count, patients):
        before()
        time.sleep(_PAUSE_SECONDS)
        pacs.push(photo, child.port)
        overlay = child.wait_for(partial(pacs.find, photo, SecondaryCaptureImageStorage), "an overlay")
        delays.append(pacs.stored_at[overlay.SOPInstanceUID] - pacs.stored_at[photo.SOPInstanceUID])
        child.wait_for(partial(pacs.find, photo), "a report")
    return statistics.median(delays)


def _stages(metrics: str) -> str:
    [family] = (each for each in text_string_to_metric_families(metrics) if each.name == "fundusd_stage_seconds")
    sums, counts = (
        {each.labels["stage"]: each.value for each in family.samples if each.name.endswith(end)}
        for end in ("_sum", "_count")
    )
    return ", ".join(f"{stage} {1000 * sums[stage] / count:.0f}" for stage, count in counts.items() if count)
