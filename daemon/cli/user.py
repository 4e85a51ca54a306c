"""`fundusd user add`, `list` and `remove`"""

import getpass
import json
import sys
from typing import Annotated

import typer
from typer import Argument, Option

from daemon.cli.options import AsJson, Config, DatabaseUrl, DataDir
from daemon.exceptions import Problem
from db.roles import Role

LONGEST_NAME = 64  # DICOM's limit for the name of a verifying observer

user = typer.Typer(
    name="user", help="Give people and programs their own tokens.", no_args_is_help=True, rich_markup_mode=None
)

Name = Annotated[str, Argument(metavar="NAME", help="As the audit and verified reports will show it.")]


@user.command()
def add(
    name: Name,
    role: Annotated[Role, Option(help="A viewer looks, a reviewer also decides, a sender only sends images.")],
    data_dir: DataDir = None,
    database_url: DatabaseUrl = None,
    config: Config = None,
) -> None:
    """Add a user and print their token. The first user turns the shared token off for good."""
    from daemon.runtime.database import open_database
    from daemon.settings import load_settings
    from db import users

    name = name.strip()
    if not 0 < len(name) <= LONGEST_NAME or not name.isprintable():
        raise Problem(f"A name is 1 to {LONGEST_NAME} printable characters")
    database = open_database(load_settings(config, data_dir=data_dir, database_url=database_url), create=True)
    with database.write() as session:
        if taken := users.named(session, name):
            raise Problem(f"{taken.name} is a user already: for a new token or role, remove them first")
        is_first = not users.any_was_added(session)
        token = users.add(session, name, role, getpass.getuser())
    shared = " The shared token no longer works." if is_first else ""
    print(f"Added {name} as {role}.{shared} Their token is shown only now:", file=sys.stderr)
    print(token)


@user.command("list")
def list_users(
    as_json: AsJson = False, data_dir: DataDir = None, database_url: DatabaseUrl = None, config: Config = None
) -> None:
    """List the users and their roles."""
    from daemon.runtime.database import open_database
    from daemon.settings import load_settings
    from db import users

    settings = load_settings(config, data_dir=data_dir, database_url=database_url)
    with open_database(settings).read() as session:
        found, any_was_added = users.current(session), users.any_was_added(session)
    if as_json:
        print(json.dumps([{"name": u.name, "role": u.role, "added_at": u.added_at.isoformat()} for u in found]))
    elif not found:
        print("No users:", "nobody can sign in." if any_was_added else "the shared token may do everything.")
    else:
        width = max(len(each.name) for each in found)
        for each in found:
            print(f"{each.name:{width}}  {each.role:8}  added {each.added_at.astimezone(settings.time_zone):%Y-%m-%d}")


@user.command()
def remove(name: Name, data_dir: DataDir = None, database_url: DatabaseUrl = None, config: Config = None) -> None:
    """End a user's token and browser sessions at once. Their decisions stand."""
    from daemon.runtime.database import open_database
    from daemon.settings import load_settings
    from db import users

    with open_database(load_settings(config, data_dir=data_dir, database_url=database_url)).write() as session:
        found = users.named(session, name)
        if found is None:
            raise Problem(f"No user is called {name!r}: see `fundusd user list`")
        users.remove(session, found, getpass.getuser())
        is_last = not users.current(session)
    print(f"Removed {found.name}." + " Nobody can sign in until a user is added." * is_last)
