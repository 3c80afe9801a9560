"""Defines the commands that make, mark and delete sessions."""

from collections.abc import Sequence
from typing import Any

import click

from omniloop import v1
from omniloop.cli import options
from omniloop.cli.output import print_json
from omniloop.cli.printable import one_line
from omniloop.cli.router import RouterConnection, connect
from omniloop.limits import (
    DEFAULT_CONTEXT_TOKENS,
    MAX_CONTEXT_TOKENS,
    MIN_CONTEXT_TOKENS,
)

_turn_option = click.option(
    "--turn", metavar="ID", help="The last turn to keep. Default: the latest that ended."
)


@click.command()
@options.session_options
@click.option("--parent", metavar="SESSION", help="Link it under this session, on its engine.")
@options.json_option
def new(parent: str | None, as_json: bool, **chosen: Any) -> None:
    """Make a session, and print its id.

    By default it works in this folder, is read-only, never asks and does not trust its workspace.
    """
    wanted = options.SessionOptions(**chosen)
    with connect(wanted.engine) as router:
        session = wanted.create(router, None if parent is None else router.session(parent))
        _print_new(router, session, as_json)


@click.command()
@_turn_option
@click.option("--title", metavar="TEXT", help="Default: the original's.")
@options.json_option
@options.session_argument
def fork(session_id: str, turn: str | None, title: str | None, as_json: bool) -> None:
    """Copy a session with its history, and print the copy's id."""
    with connect() as router:
        original = router.session(session_id)
        router.require_engine(original.engine)
        copy = router.client.fork_session(original.id, turn_id=turn and turn.strip(), title=title)
        _print_new(router, copy, as_json)


@click.command()
@options.hand_off_options
@_turn_option
@click.option(
    "--context-tokens",
    type=click.IntRange(MIN_CONTEXT_TOKENS, MAX_CONTEXT_TOKENS),
    metavar="N",
    help=f"How much of the log to pass on. Default: {DEFAULT_CONTEXT_TOKENS}.",
)
@options.json_option
@options.session_argument
def handoff(
    session_id: str, turn: str | None, context_tokens: int | None, as_json: bool, **chosen: Any
) -> None:
    """Go on with a session on another engine, and print the new id.

    The engine is given the conversation as context. The original stays as it is, and supplies
    what you do not choose here.
    """
    wanted = options.SessionOptions(**chosen)
    with connect(wanted.engine) as router:
        source = router.session(session_id)
        session = wanted.hand_off(router, source, turn and turn.strip(), context_tokens)
        mark = next(router.client.watch(session.id, after_seq=session.last_seq - 1))
        router.screen.note((one_line(mark.handed_off.summary), "faint"))
        _print_new(router, session, as_json)


@click.command()
@options.session_argument
@click.argument("labels", metavar="NAME=VALUE...", nargs=-1, required=True)
def label(session_id: str, labels: Sequence[str]) -> None:
    """Set a session's labels. An empty value removes one."""
    wanted = options.read_labels(labels)
    with connect() as router:
        router.client.update_session(router.session(session_id).id, labels=wanted)


@click.command()
@options.sessions_argument
@click.option("--undo", is_flag=True, help="Bring them back.")
def archive(session_ids: Sequence[str], undo: bool) -> None:
    """Keep sessions, but leave them out of lists."""
    with connect() as router:
        for session in [*map(router.session, session_ids)]:
            router.client.update_session(session.id, archived=not undo)


@click.command()
@options.sessions_argument
@click.option("-f", "--force", is_flag=True, help="Also drop work that was not applied.")
def rm(session_ids: Sequence[str], force: bool) -> None:
    """Delete sessions, with their logs, native state and worktrees."""
    with connect() as router:
        # All are looked up first, so that a typing error deletes nothing.
        chosen = {session.id: session for session in map(router.session, session_ids)}
        for session in chosen.values():
            if session.relation == v1.RELATION_SUBAGENT and session.parent_id in chosen:
                continue
            router.try_to_start(session.engine)
            router.client.delete_session(session.id, force=force)


def _print_new(router: RouterConnection, session: v1.Session, as_json: bool) -> None:
    if as_json:
        print_json([session])
    else:
        router.screen.out(session.id)
