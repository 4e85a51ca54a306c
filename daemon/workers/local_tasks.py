"""What the other workers do. They run on the daemon's machine and read its database; the daemon does the writing."""

import hashlib
import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import lru_cache
from time import perf_counter, sleep

from sqlalchemy import URL

from daemon.dicom.part10 import deflated
from daemon.reports.objects import EncodedObject, Order, ReportKind
from daemon.reports.study import read_parts
from daemon.reports.versions import orders
from daemon.runtime.database import connect, database_url
from daemon.runtime.logs import describe
from daemon.runtime.store import Store
from daemon.settings import Settings
from daemon.verdicts.verdict import EyeVerdict, work_out
from daemon.workers.tasks import Toolkit
from db.database import Database
from db.errors import is_outage
from db.history import eyes
from db.queues import reports

log = logging.getLogger(__name__)

TURN_SECONDS = 2
"""After this a worker hands back the rest of its batch, since live work may be waiting."""
VERDICT_SECONDS = 1
"""A verdict that takes longer corrects the overlay afterwards."""


@lru_cache(maxsize=1)
def _database(url: URL) -> Database:
    return connect(url)


def _for_one_turn(ids: Sequence[int], seconds: float) -> Iterator[int]:
    deadline = perf_counter() + seconds
    for each in ids:
        yield each
        if perf_counter() > deadline:
            return


@dataclass(frozen=True)
class ComparedEye:
    eye_id: int
    seconds: float
    verdict: EyeVerdict | None = None
    failure: str | None = None


def compare_eyes(settings: Settings, toolkit: Toolkit, eye_ids: Sequence[int]) -> list[ComparedEye]:
    compared = []
    for eye_id in _for_one_turn(eye_ids, TURN_SECONDS):
        began, verdict, failure = perf_counter(), None, None
        try:
            with _database(database_url(settings)).read() as session:
                verdict = work_out(session, eye_id, toolkit.compare, toolkit.compare_lesions)
        except Exception as error:
            if is_outage(error):
                raise
            log.exception("The verdict on eye %d failed", eye_id)
            failure = describe(error)
        compared.append(ComparedEye(eye_id, perf_counter() - began, verdict, failure))
    return compared


@dataclass(frozen=True)
class WrittenObject:
    encoded: EncodedObject
    patient_id: int | None
    version: int
    statement: dict[str, object]


@dataclass(frozen=True)
class Draft:
    """What is new in a report, as of one moment."""

    report_id: int
    revision: int
    file_stem: str
    objects: list[WrittenObject]
    seconds: float


def warm_writer() -> None:
    from daemon.reports.build import warm_up

    warm_up()


def write_reports(settings: Settings, report_ids: Sequence[int]) -> list[Draft]:
    """It stops at the first that has something to say, which takes far longer than finding that one has not."""
    drafts = []
    for report_id in report_ids:
        if draft := _draft(settings, report_id):
            drafts.append(draft)
            if draft.objects:
                break
    return drafts


def _draft(settings: Settings, report_id: int) -> Draft | None:
    began, kinds = perf_counter(), [ReportKind(kind) for kind in settings.outputs]
    database = _database(database_url(settings))
    with database.read() as session:
        report = reports.if_ready(session, report_id, timedelta(seconds=settings.study_quiet_seconds))
        if report is None:  # a verdict may have gone out of date meanwhile
            return None
        photo = report.result.image_id if report.result else None
        parts = read_parts(session, Store(settings), report.study_id, photo)
        due = [order for part in parts for order in orders(part, kinds, report.queued_at, first_pictures=bool(photo))]
        stem = f"{hashlib.sha256(report.study.uid.encode()).hexdigest()}-{report.id}"
        unjudged = (
            report.result_id if report.result_id and eyes.is_misfiled(session, report.result_id) is None else None
        )
    objects = [each for order in due for each in _write(order, settings)]
    if objects and unjudged and _proves_misfiled(database, unjudged):
        return None  # to be drawn again, with the warning
    return Draft(report.id, report.revision, stem, objects, perf_counter() - began)


def _proves_misfiled(database: Database, result_id: int) -> bool:
    """A photo's pictures are drawn while it is compared, and are held back until that is done."""
    deadline = perf_counter() + VERDICT_SECONDS
    while True:
        with database.read() as session:
            misfiled = eyes.is_misfiled(session, result_id)
        if misfiled is not None or perf_counter() > deadline:
            return bool(misfiled)
        sleep(0.004)


def _write(order: Order, settings: Settings) -> Iterator[WrittenObject]:
    from daemon.reports.build import build_objects

    for each in build_objects(order, settings.time_zone):
        yield WrittenObject(_for_keeping(each), order.patient_id, order.version.number, order.statement)


def _for_keeping(report: EncodedObject) -> EncodedObject:
    """A Segmentation is megabytes of zeros. It is stored deflated, and sent as it was."""
    if report.kind is not ReportKind.SEGMENTATION:
        return report
    uids = report.reference.sop_class_uid, report.reference.sop_instance_uid
    return replace(report, data=deflated(report.data, *uids))
