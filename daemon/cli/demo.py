"""`fundusd demo`."""

import os
import signal
from pathlib import Path
from typing import Annotated

from typer import Option


def demo(
    stay: Annotated[
        bool | None, Option(help="Keep the daemon and its web page up until Ctrl-C.", show_default="at a terminal")
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", file_okay=False, help="Save the photos, reports and overlays here.")
    ] = None,
) -> None:
    """Push simulated visits through a temporary daemon, and show what comes back."""
    from daemon.demo.tour import tour

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it too stops the daemon and clears up
    if out:
        out.mkdir(parents=True, exist_ok=True)
    tour(out, os.isatty(0) and os.isatty(1) if stay is None else stay)
