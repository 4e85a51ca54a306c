"""Has workers write a study's DICOM objects, and queues them for delivery."""

import hashlib
from collections.abc import Collection, Sequence
from datetime import timedelta
from functools import partial

from sqlalchemy.orm import Session

from daemon.jobs.dispatcher import Batch, Dispatcher
from daemon.jobs.recorder import MOST_AT_ONCE
from daemon.reports.objects import ReportKind
from daemon.workers.base import Unavailable, Worker
from daemon.workers.local_tasks import Draft, WrittenObject, write_reports
from db import models
from db.queues import reports


class ReportDispatcher(Dispatcher[None, Draft]):
    stage = "report"

    def claim(self, session: Session, worker: Worker, in_flight: Collection[int]) -> Batch[None] | None:
        quiet = timedelta(seconds=self.context.settings.study_quiet_seconds)
        ids = reports.next_ready(session, in_flight, quiet, MOST_AT_ONCE)
        return Batch(dict.fromkeys(ids)) if ids else None

    def perform(self, worker: Worker, batch: Batch[None]) -> dict[int, Draft]:
        settings = self.context.settings
        drafts = worker.run(partial(write_reports, settings, list(batch.tasks)), settings.analysis_timeout_seconds)
        return {each.report_id: each for each in drafts}

    def record(self, outcomes: Sequence[Draft]) -> None:
        for draft in outcomes:
            self._discard(draft)  # what a crash before the commit left
        written = [(draft, self._keep(draft)) for draft in outcomes if draft.objects]
        destinations = [peer.ae_title for peer in self.context.settings.destinations]
        with self.context.database.write() as session:
            reports.drop(session, {draft.report_id: draft.revision for draft in outcomes if not draft.objects})
            for draft, outputs in written:
                self.context.monitor.seconds.labels("report").observe(draft.seconds)
                if not reports.record(session, draft.report_id, draft.revision, outputs, destinations):
                    self._discard(draft)
        self.wake()  # a study's report waits for its photos' pictures

    def _keep(self, draft: Draft) -> list[models.Output]:
        outputs = []
        for number, written in enumerate(draft.objects, 1):
            outputs.append(_output(f"{draft.file_stem}-{number}-{written.encoded.kind}", written))
            try:
                self.context.store.write_output(outputs[-1].file_name, written.encoded.data)
            except OSError as error:
                raise Unavailable(f"Cannot store a report: {error.strerror}") from error
        return outputs

    def _discard(self, draft: Draft) -> None:
        """The first file is written first and removed last, which spares most drafts the listing of a folder."""
        path_of = self.context.store.output_path
        if any(path_of(f"{draft.file_stem}-1-{kind}").exists() for kind in ReportKind):
            pattern = path_of(f"{draft.file_stem}-*")
            for path in sorted(pattern.parent.glob(pattern.name), reverse=True):
                path.unlink(missing_ok=True)


def _output(file_name: str, written: WrittenObject) -> models.Output:
    encoded = written.encoded
    return models.Output(
        kind=encoded.kind.value,
        file_name=file_name,
        series_uid=encoded.reference.series_uid,
        sop_class_uid=encoded.reference.sop_class_uid,
        sop_instance_uid=encoded.reference.sop_instance_uid,
        transfer_syntax_uid=encoded.transfer_syntax_uid,
        patient_id=written.patient_id,
        version=written.version,
        statement=written.statement,
        sha256=hashlib.sha256(encoded.data).hexdigest(),
    )
