"""`fundusd trend`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from daemon.cli.options import AsJson, Config, DatabaseUrl, DataDir, Issuer
from daemon.exceptions import Problem


def trend(
    patient_id: Annotated[str, Argument(metavar="PATIENT_ID", help="The DICOM Patient ID.")],
    issuer: Issuer = None,
    as_json: AsJson = False,
    as_csv: Annotated[bool, Option("--csv", help="Print CSV: a row for each visit of each eye.")] = False,
    plot: Annotated[Path | None, Option(metavar="FILE", help="Write a plot: .png, .pdf, .svg or .jpg.")] = None,
    data_dir: DataDir = None,
    database_url: DatabaseUrl = None,
    config: Config = None,
) -> None:
    """Show how a patient's eyes have changed."""
    import getpass
    import json
    import sys
    from dataclasses import asdict

    from daemon.cli.lookup import find_patient
    from daemon.runtime.database import open_database
    from daemon.settings import load_settings
    from daemon.trends.spreadsheet import to_csv
    from daemon.trends.table import table
    from daemon.trends.trend import read_trend
    from daemon.trends.words import UPDATING
    from db import audit
    from db.terms import Action

    if as_json + as_csv + (plot is not None) > 1:
        raise Problem("Choose one of --json, --csv and --plot")
    database = open_database(load_settings(config, data_dir=data_dir, database_url=database_url))
    with database.read() as session:
        patient = find_patient(session, patient_id, issuer)
        history = read_trend(session, patient)
    with database.write() as session:  # what cannot be audited is not shown
        audit.record(session, getpass.getuser(), Action.QUERY, "trend", patient.id)
    if history.updating and (as_csv or plot):
        print(UPDATING, file=sys.stderr)
    if plot:
        from daemon.trends.plot import save_plot

        save_plot(history, plot)
    elif as_csv:
        sys.stdout.buffer.write(to_csv(history).encode())
    else:
        print(json.dumps(asdict(history), default=lambda when: when.isoformat()) if as_json else table(history))
