"""Has workers write each result's DICOM objects, and queues them for delivery."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import partial

from sqlalchemy.orm import Session

from daemon.analysis.result import Analysis
from daemon.analysis.rows import to_analysis
from daemon.jobs.compare import comparison_for, reference_to
from daemon.jobs.dispatcher import Dispatcher
from daemon.reports.objects import ChangeStatement, EncodedObject, Reference, ReportKind
from daemon.workers.base import Unavailable, Worker
from daemon.workers.tasks import write_reports
from db import models
from db.queues import reports, tasks
from db.terms import Change


@dataclass(frozen=True)
class Draft:
    """What a report is to say."""

    image_id: int
    sha256: str
    fingerprint: str
    analysis: Analysis
    comparison: ChangeStatement | None
    change: Change | None
    predecessor_id: int | None = None
    predecessor: Reference | None = None


class ReportDispatcher(Dispatcher[int]):
    stage = "report"

    def claim(self, session: Session, worker: Worker, in_flight: Collection[int]) -> tuple[list[int], int] | None:
        report = reports.next_ready(session, in_flight)
        return ([report.id], report.id) if report else None

    def perform(self, worker: Worker, claim: int) -> Callable[[], None]:
        context = self.context
        with context.database.read() as session:
            draft = self._draft(session, claim)
        if draft is None:
            return partial(self._pass_over, claim)
        kinds = [ReportKind(kind) for kind in context.settings.outputs]
        arguments = draft.analysis, draft.fingerprint, draft.comparison, draft.predecessor, kinds
        with context.monitor.seconds.labels("report").time():
            task = partial(write_reports, context.store.image_path(draft.sha256), *arguments)
            written = worker.run(task, context.settings.analysis_timeout_seconds)
        return partial(self._record, claim, draft, written)

    def _pass_over(self, report_id: int) -> None:
        with self.context.database.write() as session:
            tasks.finish(session, models.Report, report_id)

    def _draft(self, session: Session, report_id: int) -> Draft | None:
        """None where there is nothing new to say."""
        report = session.get(models.Report, report_id)
        if report is None or report.result.superseded_at:
            return None
        result, image = report.result, report.result.image
        comparison = comparison_for(session, result, self.context.toolkit.compare)
        change = Change(comparison.change) if comparison else None
        last = reports.last_written(session, image.id)
        if last and not reports.differs_materially(last, result, change):
            return None
        draft = Draft(image.id, image.sha256, result.fingerprint, to_analysis(result), comparison, change)
        if last is None:
            return draft
        sr = next(output for output in last.outputs if output.kind == ReportKind.SR)
        predecessor = Reference(reference_to(image).study_uid, sr.series_uid, sr.sop_class_uid, sr.sop_instance_uid)
        return replace(draft, predecessor_id=last.id, predecessor=predecessor)

    def _keep(self, file_name: str, report: EncodedObject) -> models.Output:
        try:
            self.context.store.write_output(file_name, report.data)
        except OSError as error:
            raise Unavailable(f"Cannot store a report: {error.strerror}") from error
        return models.Output(
            kind=report.kind.value,
            file_name=file_name,
            series_uid=str(report.reference.series_uid),
            sop_class_uid=str(report.reference.sop_class_uid),
            sop_instance_uid=str(report.reference.sop_instance_uid),
            transfer_syntax_uid=str(report.transfer_syntax_uid),
        )

    def _record(self, report_id: int, draft: Draft, written: list[EncodedObject]) -> None:
        # The names repeat if a crash comes before the commit, so no file is left without a row.
        outputs = [self._keep(f"{draft.sha256}-{report_id}-{each.kind}", each) for each in written]
        destinations = [peer.ae_title for peer in self.context.settings.destinations]
        with self.context.database.write() as session:
            last = reports.last_written(session, draft.image_id)
            overtaken = (last and last.id) != draft.predecessor_id  # it is then drafted again
            if overtaken or not reports.record(
                session, report_id, outputs, destinations, draft.change, draft.predecessor_id
            ):
                for output in outputs:
                    self.context.store.output_path(output.file_name).unlink(missing_ok=True)
        self.wake_next()
