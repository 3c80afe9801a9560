"""Defines the commands that make, list and delete sessions."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

import click

from omniloop import v1
from omniloop.cli import options
from omniloop.cli.output import age, print_json, print_table
from omniloop.cli.printable import one_line
from omniloop.cli.router import RouterConnection, connect
from omniloop.cli.screen import Piece
from omniloop.limits import (
    DEFAULT_CONTEXT_TOKENS,
    MAX_CONTEXT_TOKENS,
    MAX_PAGE_SIZE,
    MIN_CONTEXT_TOKENS,
)

_DEFAULT_LIMIT = 50
_RELATIONS = {
    v1.RELATION_CHILD: "(child) ",
    v1.RELATION_FORK: "(fork) ",
    v1.RELATION_SUBAGENT: "(subagent) ",
    v1.RELATION_HAND_OFF: "(hand-off) ",
}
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
@click.option("--parent", metavar="SESSION", help="Only the sessions that came from it.")
@click.option(
    "-n",
    "--limit",
    type=click.IntRange(0, 10**9),
    metavar="N",
    help=f"At most N; 0 for all. Default: {_DEFAULT_LIMIT}, or all with --json.",
)
@options.json_option
def sessions(parent: str | None, limit: int | None, as_json: bool) -> None:
    """List sessions, newest first."""
    most = _DEFAULT_LIMIT if limit is None and not as_json else limit or None
    with connect() as router:
        found = router.client.list_sessions(
            parent_id=None if parent is None else router.session(parent).id,
            page_size=min(most + 1, MAX_PAGE_SIZE) if most else MAX_PAGE_SIZE,
        )
        if as_json:
            print_json(islice(found, most))
        elif rows := [_row(session) for session in islice(found, most)]:
            heading = ("session", "engine", "state", "updated", "title")
            print_table(router.screen, heading, rows, cut=True)
            if next(found, None):
                router.screen.note(("There are older ones. For all, add --limit 0.", "faint"))
        else:
            router.screen.note("There are no sessions.")


@click.command()
@click.argument("session_ids", metavar="SESSION...", nargs=-1, required=True)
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


def _row(session: v1.Session) -> list[Piece]:
    state: Piece = ("idle", "faint")
    if session.running_turn_id or session.queued_turn_ids:
        state = ("running" if session.running_turn_id else "queued", "good")
    title = _RELATIONS.get(session.relation, "") + session.title
    return [(session.id, "accent"), session.engine, state, age(session.update_time.seconds), title]
