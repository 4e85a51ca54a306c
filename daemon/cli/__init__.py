"""The `fundusd` command. Each command imports what it needs when it runs, so that the quick ones stay quick."""

import gc
import sys
from typing import Annotated

import typer

from daemon.cli.analyze import analyze
from daemon.cli.backup import backup, restore, verify
from daemon.cli.demo import demo
from daemon.cli.export import export
from daemon.cli.fetch import fetch
from daemon.cli.image import image
from daemon.cli.importing import import_archive
from daemon.cli.patient import patient
from daemon.cli.reprocess import reprocess
from daemon.cli.retry import retry
from daemon.cli.serve import serve
from daemon.cli.status import status
from daemon.cli.trend import trend
from daemon.cli.user import user
from daemon.exceptions import Problem

app = typer.Typer(
    name="fundusd",
    help="Measures the retina's major temporal arcade and outlines retinopathy. Not a medical device.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"fundusd {version('fundusd')}")
        raise typer.Exit


@app.callback()
def _common(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    if context.invoked_subcommand in ("status", "trend"):
        gc.disable()  # they are over in a moment, a fifth of which would go on collecting among the imports


app.command()(serve)
app.command()(analyze)
app.command()(demo)
app.command()(trend)
app.command("import")(import_archive)
app.command()(export)
app.add_typer(patient)
app.add_typer(image)
app.add_typer(user)
app.command()(fetch)
app.command()(status)
app.command()(retry)
app.command()(reprocess)
app.command()(backup)
app.command()(restore)
app.command()(verify)


def main() -> None:
    try:
        app(prog_name="fundusd")
    except (Problem, OSError) as problem:
        sys.exit(f"fundusd: {problem}")
    except Exception as error:
        from db.errors import DatabaseError, describe

        if not isinstance(error, DatabaseError):
            raise
        sys.exit(f"fundusd: Cannot use the database: {describe(error)}")
    finally:
        gc.freeze()  # or the exit walks every imported object, several times
