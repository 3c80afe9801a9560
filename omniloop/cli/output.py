"""Prints results as tables for people, or as JSON for programs."""

import sys
import time
from collections.abc import Iterable, Sequence

from google.protobuf.message import Message
from rich.cells import cell_len

from omniloop import v1
from omniloop.cli.printable import fit, one_line, pad
from omniloop.cli.screen import Piece, Screen, Style, width_of
from omniloop.content.text import count
from omniloop.vocabulary import Sandbox

_GAP = "  "
_MIN_LAST_COLUMN = 20
_AGES = ((86400, "d"), (3600, "h"), (60, "min"))


def print_json(messages: Iterable[Message]) -> None:
    """Prints each message as one line of protobuf's JSON, in ASCII with no control character."""
    from google.protobuf.json_format import MessageToJson

    for message in messages:
        print(MessageToJson(message, indent=None, ensure_ascii=True), flush=True)


def print_table(
    screen: Screen,
    heading: Sequence[str],
    rows: Iterable[Sequence[Piece]],
    *,
    cut: bool = False,
    indent: str = "",
) -> None:
    """Prints aligned columns. With `cut`, the last one stops at the terminal's edge."""
    titles: list[Piece] = [(title.upper(), "faint") for title in heading]
    table = [list(map(_cell, row)) for row in (titles, *rows) if row]
    widths = [max(cell_len(text) for text, _ in column) for column in zip(*table, strict=True)]
    edge = width_of(sys.stdout) if cut else None
    for row in table:
        while len(row) > 1 and not row[-1][0]:
            row.pop()
        *cells, (last, last_style) = row
        pieces = [(pad(text, widths[n]) + _GAP, style) for n, (text, style) in enumerate(cells)]
        if edge:
            left = edge - sum(cell_len(text) for text, _ in pieces)
            last = fit(last, max(left, _MIN_LAST_COLUMN))
        screen.out(indent, *pieces, (last, last_style))


def age(seconds_since_epoch: float) -> str:
    """Says roughly how long ago a moment was."""
    elapsed = time.time() - seconds_since_epoch
    units = (f"{elapsed // size:.0f} {unit} ago" for size, unit in _AGES if elapsed >= size)
    return next(units, "just now")


def describe_usage(usage: v1.Usage) -> str:
    """Gives the tokens in words, with their cost, or "" if nothing was billed."""
    read = usage.input_tokens + usage.cache_read_tokens + usage.cache_write_tokens
    if not read + usage.output_tokens:
        return ""
    cached = f" ({usage.cache_read_tokens:,} cached)" if usage.cache_read_tokens else ""
    cost = f", ${usage.cost_usd:.4f}" if usage.HasField("cost_usd") else ", price unknown"
    if usage.HasField("cost_usd") and usage.unpriced_tokens:
        cost += f" and {count(usage.unpriced_tokens, 'token')} of unknown price"
    return f"{count(read, 'token')} in{cached}, {usage.output_tokens:,} out{cost}"


def describe_session(session: v1.Session) -> str:
    """Gives a session's id, engine and sandbox in one line."""
    sandbox = Sandbox.from_wire(session.permissions.sandbox)
    how = "planning" if session.planning else sandbox
    where = f", in {session.cwd}" if session.HasField("worktree") else ""
    return one_line(f"Session {session.id}: {session.engine}, {how}{where}")


def name_busy(screen: Screen, sessions: Iterable[v1.Session]) -> None:
    """Says what becomes of each session's turn, as the services stop."""
    for session in sessions:
        is_waiting = session.state == v1.SESSION_STATE_WAITING
        fate = "waits for a person, and will be stopped" if is_waiting else "may finish its turn"
        screen.note(one_line(f"Session {session.id} {fate}: {fit(one_line(session.title), 60)}"))


def describe_change(change: v1.Change) -> str:
    """Gives a change's size in a few words."""
    if change.problem or not change.file_count:
        return "not known" if change.problem else "no change"
    return f"{count(change.file_count, 'file')}, +{change.insertions:,} -{change.deletions:,}"


def _cell(piece: Piece) -> tuple[str, Style]:
    return (one_line(piece), "plain") if isinstance(piece, str) else (one_line(piece[0]), piece[1])
