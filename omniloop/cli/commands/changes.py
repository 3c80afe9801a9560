"""Defines the commands that show a session's change, take it, or take it back."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import click

from omniloop import v1
from omniloop.cli import options
from omniloop.cli.exits import Exit
from omniloop.cli.output import describe_change, print_json, print_table
from omniloop.cli.printable import one_line, printable
from omniloop.cli.render_tools import DIFF_STYLES
from omniloop.cli.router import RouterConnection, connect
from omniloop.cli.screen import Piece, Screen, Style
from omniloop.client import ConflictError
from omniloop.content.text import count
from omniloop.errors import OmniloopError
from omniloop.limits import MAX_CHECK_SECONDS

_KINDS: dict[int, str] = {
    v1.CHANGE_KIND_ADDED: "added",
    v1.CHANGE_KIND_DELETED: "deleted",
    v1.CHANGE_KIND_RENAMED: "renamed",
}
_LINE_STYLES: dict[str, Style] = {**DIFF_STYLES, "d": "strong"}
_TOO_LARGE = "too large for a snapshot"
_SHARED = "The session has no worktree, so this also holds what others changed meanwhile."
_TURN_HELP = "A turn's id, or its number from 1."


@click.command()
@click.option("--turn", metavar="TURN", help=f"Only this turn's change. {_TURN_HELP}")
@click.option("--stat", is_flag=True, help="List the files, and print no patch.")
@options.json_option
@options.session_argument
@click.argument("paths", metavar="[PATH]...", nargs=-1)
def diff(
    session_id: str, turn: str | None, stat: bool, as_json: bool, paths: Sequence[str]
) -> None:
    """Print what a session changed, as a patch for `git apply`.

    Each PATH starts at the root of the checkout. --json prints only the list of files.
    """
    with _connected(session_id) as (router, session):
        turn_id = None if turn is None else turn_named(router, session, turn)
        found = router.client.get_diff(
            session.id, turn_id=turn_id, paths=paths, summary_only=stat or as_json
        )
        change, screen = found.change, router.screen
        if as_json:
            print_json([change])
            return
        if stat:
            _print_files(screen, change)
        else:
            _print_patch(screen, found.patch)
            _warn_left_out(screen, [file.path for file in change.files if file.is_too_large])
        if change.is_shared and change.file_count:
            screen.note((_SHARED, "faint"))


@click.command()
@click.option("--branch", metavar="NAME", help="Commit it to this branch instead.")
@click.option("--message", metavar="TEXT", help="For that commit. Default: the session's title.")
@options.json_option
@options.session_argument
def apply(session_id: str, branch: str | None, message: str | None, as_json: bool) -> None:
    """Merge a worktree's change into your own checkout.

    If a file conflicts, it names the files, changes nothing and exits with 1.
    """
    with _connected(session_id) as (router, session):
        try:
            applied = router.client.apply_session(session.id, branch=branch, message=message)
        except ConflictError as error:
            if as_json:
                print_json([v1.Applied(conflicts=error.paths)])
            raise
        if as_json:
            print_json([applied])
        elif applied.commit:
            router.screen.out(one_line(f"The branch {branch} is now at {applied.commit[:12]}."))
        elif applied.written:
            files = count(applied.written, "file")
            router.screen.out(one_line(f"Changed {files} in {session.worktree.source}."))
        else:
            router.screen.out("There is nothing to apply.")
        why, where = "in another repository" if branch else _TOO_LARGE, session.worktree.root
        _warn_left_out(router.screen, applied.left_out, why, f" They are in {where}.")


@click.command()
@click.option(
    "--timeout",
    type=click.FloatRange(0, MAX_CHECK_SECONDS, min_open=True),
    metavar="SECONDS",
    help=f"Stop it after this long. Default: {MAX_CHECK_SECONDS}.",
)
@options.json_option
@options.session_argument
@click.argument("command")
def check(session_id: str, command: str, timeout: float | None, as_json: bool) -> None:
    """Run a command, such as the tests, in a session's worktree.

    It runs in the session's sandbox. The exit status is 1 unless the command succeeds.
    """
    with _connected(session_id) as (router, session):
        router.screen.activity("Checking")
        result = router.client.run_check(session.id, command, timeout_seconds=timeout)
        router.screen.activity("")
        if as_json:
            print_json([result])
        else:
            router.screen.write(sys.stdout, printable(result.output))
            router.screen.note(describe_check(result))
    raise click.exceptions.Exit(0 if result.passed else Exit.ERROR)


@click.command()
@click.option("--to", "turn", metavar="TURN", help=f"{_TURN_HELP} 0 is the session's start.")
@click.option("--in-place", is_flag=True, help="Restore the session's own folder, with no fork.")
@click.option("--undo", is_flag=True, help="Take the last --in-place back.")
@options.json_option
@options.session_argument
def rewind(session_id: str, turn: str | None, in_place: bool, undo: bool, as_json: bool) -> None:
    """Fork a session with its files as they were after a turn.

    The fork works in a new worktree. This prints its id.
    """
    if (turn is None) != undo:
        raise click.UsageError("Give either --to or --undo")
    with _connected(session_id) as (router, session):
        to_start = turn is not None and turn.strip() == "0"
        turn_id = None if turn is None or to_start else turn_named(router, session, turn)
        rewound = router.client.rewind_session(
            session.id, turn_id=turn_id, to_start=to_start, undo=undo, in_place=in_place
        )
        if as_json:
            print_json([rewound])
            return
        if in_place or undo:
            way_back = f"To take that back: omniloop rewind {session.id} --undo"
            words = f"Changed {describe_change(rewound.change)}. {way_back}"
            router.screen.note(
                (words if rewound.change.file_count else "No file differs.", "faint")
            )
        _warn_left_out(router.screen, rewound.left_out)
        router.screen.out(rewound.session.id)


@click.command()
@options.session_argument
@click.argument("folder", metavar="DIR")
def move(session_id: str, folder: str) -> None:
    """Point a session at the new place of its workspace."""
    with _connected(session_id) as (router, session):
        moved = router.client.move_session(session.id, options.folder_named(folder))
        router.screen.out(one_line(f"The session works in {moved.cwd}."))


def describe_check(result: v1.CheckResult) -> tuple[str, Style]:
    """Says in a few words how a check came out."""
    if result.passed:
        return "passed", "good"
    return "timed out" if result.timed_out else f"failed with status {result.status}", "bad"


@contextmanager
def _connected(session_id: str) -> Iterator[tuple[RouterConnection, v1.Session]]:
    with connect() as router:
        session = router.session(session_id)
        router.require_engine(session.engine)
        yield router, session


def turn_named(router: RouterConnection, session: v1.Session, typed: str) -> str:
    """Returns the id of the turn whose id or number was typed."""
    if not ((typed := typed.strip()).isdecimal() and len(typed) < 10):
        return typed
    ids = [turn.id for turn in router.client.list_turns(session.id) if turn.first_seq]
    if not 0 < int(typed) <= len(ids):
        raise OmniloopError(f"There is no turn {typed}. The session has {count(len(ids), 'turn')}.")
    return ids[int(typed) - 1]


def _print_patch(screen: Screen, patch: bytes) -> None:
    if not sys.stdout.isatty():
        sys.stdout.buffer.write(patch)
        sys.stdout.flush()
        return
    show_patch(screen, patch)


def show_patch(screen: Screen, patch: bytes) -> None:
    """Prints a patch for a person."""
    for line in patch.decode(errors="backslashreplace").split("\n")[:-1]:
        screen.out((printable(line), _LINE_STYLES.get(line[:1], "plain")))


def _print_files(screen: Screen, change: v1.Change) -> None:
    print_table(screen, (), map(_row, change.files))
    if unlisted := change.file_count - len(change.files):
        screen.out((f"... and {unlisted:,} more", "faint"))
    screen.out((describe_change(change), "strong"))


def _row(file: v1.FileChange) -> list[Piece]:
    size = "binary" if file.is_binary else f"+{file.insertions:,} -{file.deletions:,}"
    name = f"{file.old_path} -> {file.path}" if file.old_path else file.path
    if file.old_mode and file.new_mode and file.old_mode != file.new_mode:
        name += f" (mode {file.old_mode} -> {file.new_mode})"
    return [
        _KINDS.get(file.kind, "changed"),
        ("too large" if file.is_too_large else size, "faint"),
        name,
    ]


def _warn_left_out(
    screen: Screen, paths: Sequence[str], why: str = _TOO_LARGE, more: str = ""
) -> None:
    if paths:
        words = f"These files are {why}, and are left out: {', '.join(paths)}."
        screen.note((one_line(words + more), "warning"))
