"""Defines the commands that read a session's log."""

import sys

import click

from omniloop import v1
from omniloop.cli import options
from omniloop.cli.output import age, describe_usage, print_json, print_table
from omniloop.cli.render import Renderer
from omniloop.cli.router import connect
from omniloop.cli.screen import Piece
from omniloop.client.transfer import LIVE_KINDS
from omniloop.limits import MAX_PAGE_SIZE
from omniloop.permissions import describe_network
from omniloop.vocabulary import NATIVE_ROUTE, Sandbox


@click.command()
@options.verbose_option
@options.json_option
@options.session_argument
def show(session_id: str, verbose: bool, as_json: bool) -> None:
    """Show a session and its conversation.

    With --json, the first line is the session, and each further one a message.
    """
    with connect() as router:
        session = router.session(session_id)
        if as_json:
            print_json([session])
            print_json(router.client.list_messages(session.id, page_size=MAX_PAGE_SIZE))
            return
        print_table(router.screen, (), _facts(session))
        renderer = Renderer(router.screen, sys.stdout, session.cwd, verbose=verbose)
        for event in router.client.watch(session.id):
            if event.seq == 1:
                router.screen.out()
            if event.WhichOneof("kind") not in LIVE_KINDS:
                renderer.show(event)


@click.command()
@click.option(
    "--after",
    type=click.IntRange(0, 2**63 - 1),
    default=0,
    metavar="N",
    help="Start after the event with this seq.",
)
@click.option("-f", "--follow", is_flag=True, help="Stay, and show new events as they come.")
@options.verbose_option
@options.json_option
@options.session_argument
def watch(session_id: str, after: int, follow: bool, verbose: bool, as_json: bool) -> None:
    """Replay a session's events, and with --follow keep up with them."""
    with connect() as router:
        session = router.session(session_id)
        events = router.client.watch(session.id, after_seq=after, follow=follow)
        if as_json:
            print_json(events)
            return
        renderer = Renderer(router.screen, sys.stdout, session.cwd, verbose=verbose)
        for event in events:
            renderer.show(event)
            if follow and sys.stdout.isatty():
                router.screen.activity(renderer.activity)


def _facts(session: v1.Session) -> list[list[Piece]]:
    permissions = session.permissions
    asks = ", asks for approvals" if permissions.approvals == v1.APPROVAL_POLICY_ASK else ""
    trusts = ", trusts its workspace" if permissions.trust_workspace else ""
    trusts += ", trusts your settings" if permissions.trust_user_settings else ""
    effort = f", {session.reasoning_effort} effort" if session.reasoning_effort else ""
    origin = {
        v1.RELATION_FORK: "Fork of",
        v1.RELATION_SUBAGENT: "Subagent of",
        v1.RELATION_HAND_OFF: "Handed off from",
    }
    facts = {
        "Session": session.id,
        "Title": session.title,
        "Labels": ", ".join(f"{name}={value}" for name, value in sorted(session.labels.items())),
        "Key": session.key,
        "Archived": "yes" if session.archived else "",
        "Engine": session.engine,
        "Model": (session.model or NATIVE_ROUTE) + effort,
        "Workspace": session.cwd,
        "Permissions": Sandbox.from_wire(permissions.sandbox) + asks + trusts,
        "Planning": "read-only until its plan is approved" if session.planning else "",
        "Worktree of": session.worktree.source,
        "Branch": session.worktree.branch,
        "Network": describe_network(permissions.network) if permissions.network.mode else "",
        "Credentials": "hidden" if permissions.hide_credentials else "",
        "Also writable": ", ".join(permissions.add_dirs.values),
        "Allowed": ", ".join(permissions.allow.values),
        "Denied": ", ".join(permissions.deny.values),
        "Variables": ", ".join(session.env_names),
        origin.get(session.relation, "Child of"): session.parent_id,
        "Imported from": session.import_id,
        "Host tools": ", ".join(tool.name for tool in session.tools),
        "MCP servers": ", ".join(session.mcp_servers),
        "Updated": age(session.update_time.seconds),
        "Usage": describe_usage(session.usage),
        "Running turn": session.running_turn_id,
        "Queued turns": ", ".join(session.queued_turn_ids),
    }
    return [[(name, "faint"), value] for name, value in facts.items() if value]
