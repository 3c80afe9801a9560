"""Defines the commands that write a session to a file, and read one back."""

import sys
from functools import partial
from typing import BinaryIO

import click

from omniloop.cli import completion, markdown, options
from omniloop.cli.output import describe_session
from omniloop.cli.printable import one_line
from omniloop.cli.router import connect
from omniloop.client import transfer
from omniloop.limits import MAX_RPC_BYTES


@click.command()
@click.option(
    "--format",
    "form",
    type=options.one_of("markdown", "jsonl"),
    help="Default: markdown. `import` reads jsonl.",
)
@options.json_option
@options.session_argument
def export(session_id: str, form: str | None, as_json: bool) -> None:
    """Print a session as Markdown, or as JSON lines."""
    with connect() as router:
        session = router.session(session_id)
        if session.running_turn_id:
            router.warn("The turn that is running is left out.")
        if as_json or form == "jsonl":
            lines = transfer.export_lines(router.client, session.id, router.warn)
            sys.stdout.writelines(f"{line}\n" for line in lines)
            return
        events = transfer.ended_events(router.client, session.id)
        for number, paragraph in enumerate(markdown.paragraphs(session, events)):
            router.screen.out("\n" if number else "", paragraph)


@click.command("import")
@click.option("--cwd", metavar="DIR", help="The workspace. Default: the one in the file.")
@click.option(
    "-e", "--engine", metavar="ID", help="Default: the file's.", shell_complete=completion.engines
)
@click.argument("file", type=click.File("rb"))
def import_(file: BinaryIO, cwd: str | None, engine: str | None) -> None:
    """Make a session from an export, and print its id."""
    found = transfer.read_export(iter(partial(file.readline, MAX_RPC_BYTES), b""))
    for session in (request.session for request in found.sessions):
        session.engine = (engine or session.engine).strip()
        if cwd:
            session.cwd = str(options.folder_named(cwd))
            session.ClearField("worktree")
    with connect(engine) as router:
        router.require_engine(found.sessions[0].session.engine)
        made = transfer.import_export(router.client, found)
        if made.existed:
            more = " The file has turns that it lacks. To take those, delete it first."
            router.warn("That session was imported before." + more * made.outdated)
        router.screen.note((describe_session(made.session), "faint"))
        brought = {
            "MCP servers": made.session.mcp_servers,
            "hosts that it may reach": made.session.permissions.network.hosts,
        }
        for what, names in ((what, names) for what, names in brought.items() if names):
            router.screen.note(one_line(f"Its {what}: {', '.join(names)}"))
        router.screen.out(made.session.id)
