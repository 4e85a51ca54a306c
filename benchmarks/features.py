"""Each feature through its own interface, at the usual size and ten times it. A stand-in replaces the networks."""

import argparse
import resource
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import httpx
import psutil
import simplejpeg
from pydicom import uid
from pydicom.dataset import Dataset
from sqlalchemy import func, select

from benchmarks.timing.archive import fill
from daemon.runtime.database import open_database
from daemon.settings import load_settings
from db.models import Image
from tests.support import standin
from tests.support.daemon import Daemon
from tests.support.orthanc import DICOMWEB, Orthanc
from tests.support.pacs import Pacs
from tests.support.photos import encode, retina
from tests.support.site import add_user

SCALES = (1, 10)
QUIET_SECONDS = 1
MEGABYTE_SIDE = 590


@contextmanager
def timed(name: str, daemon: Daemon, repeats: int = 1) -> Iterator[None]:
    """The CPU time is that of the daemon, its workers and the commands that ended meanwhile."""

    def cpu() -> float:
        running = [psutil.Process(daemon.process.pid), *daemon.workers()] if daemon.process else []
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) + sum(sum(p.cpu_times()[:2]) for p in running)

    began, used = perf_counter(), cpu()
    yield
    print(
        f"  {name:56} {(perf_counter() - began) / repeats:7.3f} s {(cpu() - used) / repeats:7.3f} s of CPU", flush=True
    )


@contextmanager
def serving(folder: Path, role: str = "reviewer", **settings: object) -> Iterator[tuple[Daemon, httpx.Client]]:
    with (
        Daemon(folder, log_level="warning", **settings) as daemon,
        httpx.Client(base_url=daemon.url, timeout=600, trust_env=False) as client,
    ):
        client.headers.update(add_user(daemon.database, "benchmark", role))
        daemon.wait_for(lambda: daemon.failing() <= {"files"})  # `fill` writes none
        yield daemon, client


def photo(side: int, year: int = 2025, /, **attributes: object) -> Dataset:
    """A retina, with the stand-in's answer in its first pixels."""
    dataset: Dataset = standin.photo(day=f"{year}-01-01", side=side, **attributes)
    dataset.PixelData = dataset.PixelData[:12] + retina(side).tobytes()[12:]
    return dataset


def newest_image(daemon: Daemon) -> int:
    return int(daemon.rows(select(func.max(Image.id)))[0][0])


def repeat(name: str, daemon: Daemon, request: Callable[[], httpx.Response], times: int = 5) -> None:
    request().raise_for_status()
    with timed(name, daemon, times):
        for _ in range(times):
            request().raise_for_status()


def reports(folder: Path) -> None:
    with Pacs() as pacs, serving(folder, destinations=[pacs.address], study_quiet_seconds=QUIET_SECONDS) as served:
        daemon, client = served
        for count in (4 * scale for scale in SCALES):
            study = {"PatientID": f"P{count}", "StudyInstanceUID": uid.generate_uid()}
            photos = [photo(1024, ImageLaterality="RL"[number % 2], **study) for number in range(count)]
            with timed(f"{count} photos pushed, to every report at the PACS", daemon):
                daemon.push(photos)
                daemon.wait_idle()
            assert pacs.objects(uid.EncapsulatedPDFStorage, photos[0])
            repeat(
                "their PDF from the web page", daemon, partial(client.get, f"/images/{newest_image(daemon)}/report.pdf")
            )


def review(folder: Path) -> None:
    def decide(kind: str, **body: object) -> httpx.Response:
        """And undoes it."""
        version = client.get(f"/api{image}").json()["version"]
        state = client.post(f"/api{image}/{kind}", json={"version": version} | body).raise_for_status().json()
        return client.post(f"/api/decisions/{state['decisions'][0]['id']}/undo")

    def confirm() -> httpx.Response:
        item = client.get(f"/api{image}").json()["items"][0]
        state = client.post(f"/api/worklist/{item}/confirm").raise_for_status().json()
        return client.post(f"/api/decisions/{state['decisions'][0]['id']}/undo")

    with serving(folder) as (daemon, client):
        for count in (5 * scale for scale in SCALES):
            daemon.push([photo(256, 2025 - count + number, PatientID=f"P{count}") for number in range(count)])
            daemon.wait_idle()
            image = f"/images/{newest_image(daemon)}"
            patient = f"/patients/{client.get(f'/api{image}').json()['patient']['id']}"
            repeat(f"the page of a patient with {count} visits", daemon, partial(client.get, patient))
            repeat("the last visit's page", daemon, partial(client.get, image))
            repeat("confirming it, and undoing that", daemon, confirm)
            repeat("grading it, likewise", daemon, partial(decide, "grade", grade=1))
            repeat("excluding it, likewise", daemon, partial(decide, "withdraw"))


def megabyte_files(count: int, prefix: str) -> list[bytes]:
    """In studies of four."""
    studies = [{"PatientID": f"{prefix}{number}", "StudyInstanceUID": uid.generate_uid()} for number in range(count)]
    return [encode(photo(MEGABYTE_SIDE, **studies[number // 4])) for number in range(count)]


def stow(folder: Path) -> None:
    headers = {"Content-Type": 'multipart/related; type="application/dicom"; boundary=cut'}
    with serving(folder, "sender") as (daemon, client):
        for count in (20 * scale for scale in SCALES):
            parts = [b"--cut\r\n\r\n" + file + b"\r\n" for file in megabyte_files(count, f"S{count}-")]
            with timed(f"{count} photos of 1 MB in one request", daemon):
                answer = client.post("/dicom-web/studies", content=[*parts, b"--cut--\r\n"], headers=headers)
            assert answer.status_code == 200
            daemon.wait_idle()


def fetch(folder: Path) -> None:
    with Orthanc(folder / "pacs", {"FUNDUSD": 1}, **DICOMWEB) as pacs:
        for count in (20 * scale for scale in SCALES):
            for file in megabyte_files(count - pacs.http.get("/statistics").json()["CountInstances"], f"F{count}-"):
                pacs.upload(file)
            for name, source in (("C-GET", pacs.address), ("WADO-RS", pacs.web)):
                with serving(folder / f"{name}{count}", query_source=source, query_method="get") as (daemon, _):
                    with timed(f"{count} photos of 1 MB from Orthanc, by {name}", daemon):
                        daemon.cli("fetch", "--since", "2025-01-01").check_returncode()
                    assert daemon.count(Image) == count


def manifest_and_backup(folder: Path) -> None:
    picture = simplejpeg.encode_jpeg(retina(2048), 95)
    for count in (100 * scale for scale in SCALES):
        site = Daemon(folder / str(count))
        manifest, copy = site.config.with_name("cohort.csv"), site.config.with_name("backup")
        rows = [f"{number}.jpg,M{number // 4},{2020 + number % 4}-01-01,L\n" for number in range(count)]
        manifest.write_text("".join(["file,patient,date,eye\n", *rows]))
        for number in range(count):
            manifest.with_name(f"{number}.jpg").write_bytes(picture + b"%d" % number)
        commands = {
            f"import --manifest --no-wait, {count} JPEGs of 4 megapixels": (
                "import",
                "--no-wait",
                "--manifest",
                manifest,
            ),
            "the same again": ("import", "--no-wait", "--manifest", manifest),
            f"backup of those {count * len(picture) / 1e6:.0f} MB": ("backup", copy),
            "the next backup": ("backup", copy),
            "verify": ("verify",),
            "restore": ("restore", copy, "--data-dir", copy.with_name("restored")),
        }
        for name, arguments in commands.items():
            with timed(name, site):
                site.cli(*arguments).check_returncode()


def export_and_search(folder: Path) -> None:
    for count in (10_000 * scale for scale in SCALES):
        site = Daemon(folder / str(count))
        with closing(open_database(load_settings(data_dir=site.data_dir), create=True)) as database:
            fill(database, count)
        for options in ((), ("--per", "visit"), ("--pseudonymise",)):
            with timed(" ".join((f"export of {count:,} results", *options)), site):
                site.cli("export", folder / "table.csv", *options).check_returncode()
        with serving(folder / str(count)) as (daemon, client):
            repeat("a search among their patients", daemon, partial(client.get, "/patients?q=muller+ba"))


PARTS = {part.__name__: part for part in (reports, review, stow, fetch, manifest_and_backup, export_and_search)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=PARTS, action="append")
    for part in parser.parse_args().only or PARTS:
        print(part, flush=True)
        with TemporaryDirectory() as scratch:
            PARTS[part](Path(scratch))
