"""Times the daemon with its default settings, and the commands that work with it."""

import statistics
import time
from collections.abc import Callable
from functools import partial

import httpx
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.timing.meters import Setting, peak_memory, seconds, show
from benchmarks.timing.pictures import ANGIOGRAM, LARGE, SMALL, pictures, visits, write_files
from daemon.demo.child import Child, running_daemon
from daemon.demo.pacs import Pacs
from daemon.dicom.parsing import encode

_PAUSE_SECONDS = 0.3  # for the overlay and the Segmentation, which follow the SR


def daemon(setting: Setting) -> None:
    for kind in (SMALL, LARGE, ANGIOGRAM):
        print(f" {kind}")
        began = time.perf_counter()
        with Pacs() as pacs, running_daemon(pacs.address) as child, peak_memory(child.process.pid) as peaks:
            show("serve, until it takes images", time.perf_counter() - began, "s")
            _one_kind(setting, kind, pacs, child, began)
        show("memory of the listener", peaks.pop(child.process.pid), "MB", most=200)
        show("memory of the largest worker", max(peaks.values()), "MB", most=1500)


def _one_kind(setting: Setting, kind: str, pacs: Pacs, child: Child, began: float) -> None:
    address, token = child.site_address().split("#token=")
    with httpx.Client(base_url=address, headers={"Authorization": f"Bearer {token}"}, trust_env=False) as site:
        child.wait_for(lambda: site.get("/healthz").is_success, "the workers")
        show("serve, until its workers are warm", time.perf_counter() - began, "s")
        files, large = pictures(kind, setting.data), kind == LARGE
        push = partial(_push_to_report, pacs, child, files, setting.count)
        show("push to SR, idle (median)", push("idle", lambda: None) / setting.u, "U", most=1.5 if large else None)
        print(f"  ms a stage: {_stages(site.get('/metrics').raise_for_status().text)}")
        for count in (setting.count, 10 * setting.count):
            archive = [encode(visit) for visit in visits(files, count, f"archive{count}-")]
            folder = write_files(archive, count, setting.scratch / f"{kind} {count}")
            show(f"import of {count}", count / seconds(partial(child.command, "import", str(folder))), "/s")
        reprocess, stored = partial(child.command, "reprocess", "--all", "--force"), 12 * setting.count
        show(f"reprocess of {stored}", stored / seconds(reprocess), "/s")
        if not large:
            return
        for arguments in (("--help",), ("status",), ("trend", "idle0")):
            show(f"fundusd {arguments[0]}", seconds(partial(child.command, *arguments), 5), "s", most=0.7)
        for page in ("/", "/patients/1", "/images/1", "/operations"):
            show(f"the page {page}", 1000 * seconds(partial(_load, site, page), 5), "ms")
        busy = push("busy", lambda: reprocess("--no-wait"))
        show("push to SR, during reprocessing (median)", busy / setting.u, "U", most=3)


def _load(site: httpx.Client, page: str) -> None:
    site.get(page).raise_for_status()


def _push_to_report(
    pacs: Pacs, child: Child, files: list[bytes], count: int, patients: str, before: Callable[[], object]
) -> float:
    """The median seconds from the end of a photo's C-STORE to the end of its SR's."""
    delays = []
    for photo in visits(files, count, patients):
        before()
        time.sleep(_PAUSE_SECONDS)
        pacs.push(photo, child.port)
        report = child.wait_for(partial(pacs.find, photo), "a report")
        delays.append(pacs.stored_at[report.SOPInstanceUID] - pacs.stored_at[photo.SOPInstanceUID])
    return statistics.median(delays)


def _stages(metrics: str) -> str:
    [family] = (each for each in text_string_to_metric_families(metrics) if each.name == "fundusd_stage_seconds")
    sums, counts = (
        {each.labels["stage"]: each.value for each in family.samples if each.name.endswith(end)}
        for end in ("_sum", "_count")
    )
    return ", ".join(f"{stage} {1000 * sums[stage] / count:.0f}" for stage, count in counts.items() if count)
