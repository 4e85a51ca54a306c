"""Connects the fetcher to the query source, by the route that the settings name."""

from collections.abc import Callable

from daemon.context import Context
from daemon.dicomweb.query_retrieve import WebSource
from daemon.dimse.query_retrieve import DimseSource
from daemon.ingest.intake import Intake
from daemon.ingest.priors import Fetcher
from daemon.settings.peers import Peer
from db.queues import priors


def plan_fetching(context: Context, intake: Intake, on_progress: Callable[[], None]) -> Fetcher | None:
    settings, peer = context.settings, context.settings.query_source
    if peer is None:
        with context.database.write() as session:
            priors.without_source(session)
        return None
    source = DimseSource(settings, peer, intake) if isinstance(peer, Peer) else WebSource(settings, peer, intake)
    return Fetcher(context, source, intake, on_progress)
