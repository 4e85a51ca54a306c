"""`fundusd status`"""

from collections.abc import Iterator
from datetime import datetime
from typing import TYPE_CHECKING

from daemon.cli.options import AsJson, Config, DatabaseUrl, DataDir

if TYPE_CHECKING:
    from daemon.runtime.disk import DiskForecast
    from db.queues.overview import Overview

MOST_SHOWN = 10


def status(
    as_json: AsJson = False, data_dir: DataDir = None, database_url: DatabaseUrl = None, config: Config = None
) -> None:
    """Show what is wrong, the queues, what is stuck and why, and how long the disk will last."""
    import json
    from dataclasses import asdict

    from daemon.runtime.database import open_database
    from daemon.runtime.disk import forecast
    from daemon.runtime.lock import is_running
    from daemon.settings import load_settings
    from db.queues.overview import overview, problems

    settings = load_settings(config, data_dir=data_dir, database_url=database_url)
    database = open_database(settings)
    running = is_running(settings, database)
    with database.read() as session:
        state, disk, wrong = overview(session), forecast(session, settings), problems(session) if running else []
    if as_json:
        facts = {"running": running, "problems": wrong, "disk": disk and asdict(disk), **asdict(state)}
        print(json.dumps(facts, default=datetime.isoformat))
    else:
        print(f"fundusd is {'running' if running else 'not running'}.")
        print(*(f"Problem: {each.rstrip('.')}." for each in wrong), *_lines(state, disk), sep="\n")


def _lines(state: Overview, disk: DiskForecast | None) -> Iterator[str]:
    conflicts = f" ({state.uid_conflicts:,} share a UID with other content)" if state.uid_conflicts else ""
    yield f"Stored: {_count(state.images, 'object')}{conflicts}, {_count(state.patients, 'patient')}."
    day = ", ".join(f"{number:,} {status}" for status, number in sorted(state.last_day.items())) or "none"
    yield f"Analysed: {state.last_hour:,} in the last hour; in the last day, {day}."
    if disk:
        pace = f", enough for {_count(disk.days or 0, 'day')} at {disk.bytes_a_day / 1e6:,.1f} MB a day"
        yield f"Disk: {disk.free_bytes / 1e9:,.1f} GB free{pace if disk.bytes_a_day else '; nothing arrived lately'}."
    if state.broken_files:
        yield f"Missing or damaged: {_count(state.broken_files, 'stored file')}. `fundusd verify` names them."
    for place in state.destinations:
        last = f"last delivery {_age(place.last_delivery)} ago" if place.last_delivery else "nothing delivered yet"
        gone = "" if place.is_known else ", no longer a destination"
        yield f"To {place.title}{gone}: {last}, {place.waiting:,} waiting."
    yield f"\n{'Queue':<12}{'Waiting':>9}  Oldest"
    for queue in state.queues:
        yield f"{queue.name:<12}{queue.waiting:>9,}  {_age(queue.oldest) if queue.oldest else ''}".rstrip()
    if state.stuck:
        yield "\nStuck (`fundusd retry` tries again now what can be tried):"
    for each in state.stuck:
        what = f"{each.kind} to {each.destination}" if each.destination else each.kind
        how = "set aside" if each.set_aside else "retrying"
        yield f"  {each.count:,} × {what}, {how}, queued {_age(each.since)} ago: {each.error}"
    if state.unmeasured:
        yield "\nLatest without an angle:"
    for image in state.unmeasured[:MOST_SHOWN]:
        yield f"  image {image.image_id}, {_age(image.received_at)} ago, {image.status}: {image.reason}"


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _age(moment: datetime) -> str:
    seconds = max(0, int((datetime.now(moment.tzinfo) - moment).total_seconds()))
    for unit, length in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds // length} {unit}"
    return f"{seconds} s"
