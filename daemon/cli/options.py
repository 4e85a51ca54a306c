"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

Config = Annotated[Path | None, Option("--config", metavar="FILE", help="A TOML file of settings.")]
DataDir = Annotated[
    Path | None,
    Option("--data-dir", metavar="DIR", help="The data folder.", show_default="~/.local/share/fundusd"),
]
DatabaseUrl = Annotated[
    str | None,
    Option("--database-url", metavar="URL", help="postgresql://USER@HOST/NAME", show_default="SQLite"),
]
Issuer = Annotated[str | None, Option("--issuer", help="The issuer of the patient ID, where several use that ID.")]
Yes = Annotated[bool, Option("--yes", "-y", help="Do not ask.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
