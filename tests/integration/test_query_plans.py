"""The daemon's cost for an image must not grow with the archive or the queue.

SQLite has no statistics here, so it plans for these few rows as it would for a million.
"""

import re
from datetime import timedelta

from sqlalchemy import event

from daemon.analysis.result import Analysis
from daemon.analysis.rows import pack
from daemon.review.trace import keep_corrections
from daemon.runtime.database import open_database
from daemon.settings import load_settings
from daemon.verdicts.refresh import refresh_outdated
from db.history import eyes
from db.queues import deliveries, overview, reports, reprocessing, runs
from db.terms import Priority
from pipeline.comparison import PairedChange
from tests.support.histories import add_image, add_photo
from tests.support.results import measured_result

# A walk that stops at its first rows, in a partial index or one that has the order asked for.
BOUNDED = re.compile(r"SCAN (CONSTANT|\(subquery|\w+ USING (COVERING )?INDEX ix_\w+_(failing|unmeasured|skipped))")
WIDE = re.compile(r"SCAN|AUTOMATIC|ix_results_current_fingerprint|ix_runs_state_priority_id \(state=\?\)")


def plans(tmp_path, work):
    database = open_database(load_settings(data_dir=tmp_path), create=True)
    found = []

    @event.listens_for(database.engine, "before_cursor_execute")
    def explain(connection, cursor, statement, parameters, context, many):
        if not many and not statement.startswith("BEGIN"):
            found.append((statement, [row[3] for row in cursor.execute(f"EXPLAIN QUERY PLAN {statement}", parameters)]))

    work(database)
    database.close()
    return found


def test_an_images_way_uses_indexes_only(tmp_path):
    def work(database):
        for year, fingerprint in [(2023, "old"), (2024, "old"), (2025, "new")]:
            add_photo(database, "P1", f"{year}-01-01", 130, fingerprint=fingerprint, image={"wants_report": True})
        reprocessing.queue(database, reprocessing.Selection(patient_id=1, other_than="new"), Priority.LIVE)
        for number in range(40):  # a long list may be planned otherwise than one value
            add_image(database, f"Q{number}", wants_report=True)
        with database.write() as session:
            rows = pack(Analysis(measured_result()), "new")
            keep_corrections(session, runs.record(session, dict.fromkeys(range(50), rows)))
            eyes.due(session, 16, [7, 8])
        refresh_outdated(database, compare=lambda *_: PairedChange(None))
        with database.write() as session:
            reports.reconsider(session, 1)
            reports.hurry(session)
            reports.forget(session, [7], [7])
        with database.read() as session:
            runs.next_batch(session, 2, Priority.NIGHTLY, [7])
            reports.next_ready(session, [1, 2, 3], timedelta(0))
            reports.written(session, 1)
            reports.waiting(session, 1)
            deliveries.due(session, "PACS", ["1.2"], [7])

    found = plans(tmp_path, work)
    assert len(found) > 50
    assert not [(query, steps) for query, steps in found if any(WIDE.search(s) and not BOUNDED.match(s) for s in steps)]
    heads = [steps for query, steps in found if "LIMIT" in query and re.search("FROM (runs|reports|deliveries)", query)]
    assert sum(any("TEMP B-TREE" in step for step in steps) for steps in heads) <= 1  # among one image's own reports


def test_status_reads_no_table_whole(tmp_path):
    def work(database):
        with database.read() as session:
            overview.overview(session)

    scans = {step for _, steps in plans(tmp_path, work) for step in steps if step.startswith("SCAN")}
    assert not {step for step in scans if not BOUNDED.match(step) and "COVERING" not in step}
