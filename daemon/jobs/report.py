"""Has workers write a study's DICOM objects, and queues them for delivery."""

import hashlib
from collections.abc import Callable, Collection
from dataclasses import dataclass
from datetime import timedelta
from functools import partial

from sqlalchemy.orm import Session

from daemon.jobs.dispatcher import Dispatcher
from daemon.reports.objects import EncodedObject, Order, ReportKind
from daemon.reports.study import read_parts
from daemon.reports.versions import orders
from daemon.workers.base import Unavailable, Worker
from daemon.workers.tasks import write_reports
from db import models
from db.queues import reports


@dataclass(frozen=True)
class Draft:
    """What is to be written, as of one moment."""

    report_id: int
    revision: int
    file_stem: str
    orders: list[Order]


class ReportDispatcher(Dispatcher[int]):
    stage = "report"

    @property
    def _quiet(self) -> timedelta:
        return timedelta(seconds=self.context.settings.study_quiet_seconds)

    def claim(self, session: Session, worker: Worker, in_flight: Collection[int]) -> tuple[list[int], int] | None:
        report = reports.next_ready(session, in_flight, self._quiet)
        return ([report.id], report.id) if report else None

    def perform(self, worker: Worker, claim: int) -> Callable[[], None]:
        settings = self.context.settings
        with self.context.database.read() as session:
            report = reports.if_ready(session, claim, self._quiet)  # a verdict may have gone out of date meanwhile
            if report is None:
                return lambda: None
            draft = self._draft(session, report)
        written = []
        for order in draft.orders:
            with self.context.monitor.seconds.labels("report").time():
                task = partial(write_reports, order, settings.time_zone)
                written += [(order, each) for each in worker.run(task, settings.analysis_timeout_seconds)]
        return partial(self._record, draft, written)

    def _draft(self, session: Session, report: models.Report) -> Draft:
        kinds = [ReportKind(kind) for kind in self.context.settings.outputs]
        photo = report.result.image_id if report.result else None
        parts = read_parts(session, self.context.store, report.study_id, photo)
        due = [order for part in parts for order in orders(part, kinds, report.queued_at, first_pictures=bool(photo))]
        stem = f"{hashlib.sha256(report.study.uid.encode()).hexdigest()}-{report.id}"
        return Draft(report.id, report.revision, stem, due)

    def _keep(self, file_name: str, order: Order, written: EncodedObject) -> models.Output:
        try:
            self.context.store.write_output(file_name, written.data)
        except OSError as error:
            raise Unavailable(f"Cannot store a report: {error.strerror}") from error
        return models.Output(
            kind=written.kind.value,
            file_name=file_name,
            series_uid=written.reference.series_uid,
            sop_class_uid=written.reference.sop_class_uid,
            sop_instance_uid=written.reference.sop_instance_uid,
            transfer_syntax_uid=written.transfer_syntax_uid,
            patient_id=order.patient_id,
            version=order.version.number,
            statement=order.statement,
            sha256=hashlib.sha256(written.data).hexdigest(),
        )

    def _discard(self, draft: Draft) -> None:
        pattern = self.context.store.output_path(f"{draft.file_stem}-*")
        for path in pattern.parent.glob(pattern.name):
            path.unlink(missing_ok=True)

    def _record(self, draft: Draft, written: list[tuple[Order, EncodedObject]]) -> None:
        self._discard(draft)  # what a crash before the commit left
        outputs = [
            self._keep(f"{draft.file_stem}-{number}-{each.kind}", order, each)
            for number, (order, each) in enumerate(written, 1)
        ]
        destinations = [peer.ae_title for peer in self.context.settings.destinations]
        with self.context.database.write() as session:
            if not reports.record(session, draft.report_id, draft.revision, outputs, destinations):
                self._discard(draft)
        self.wake()  # a study's report waits for its photos' pictures
        self.wake_next()
