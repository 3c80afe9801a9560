"""Defines `omniloop compare`."""

import json
from collections.abc import Sequence
from itertools import product
from typing import Any

import click

from omniloop import v1
from omniloop.cli import options
from omniloop.cli.commands.changes import describe_check
from omniloop.cli.exits import Exit
from omniloop.cli.output import describe_change, print_table
from omniloop.cli.printable import one_line
from omniloop.cli.prompt_command import PromptCommand
from omniloop.cli.router import connect
from omniloop.cli.screen import Piece, Screen
from omniloop.client import Attempt
from omniloop.client.turn import describe_end
from omniloop.content.text import count

_MAX_ATTEMPTS = 16
_HEADING = ("session", "engine", "model", "change", "check", "time", "cost")


@click.command(cls=PromptCommand)
@click.option("-e", "--engine", "engines", metavar="ID", multiple=True, help="Repeatable.")
@click.option("-m", "--model", "models", metavar="ROUTE/MODEL", multiple=True, help="Repeatable.")
@click.option("--check", metavar="COMMAND", help="Run this in each worktree afterwards.")
@options.comparison_options
@options.max_seconds_option
@options.max_cost_option
@options.json_option
@options.words_argument
def compare(
    engines: Sequence[str],
    models: Sequence[str],
    check: str | None,
    max_seconds: float | None,
    max_cost: float | None,
    as_json: bool,
    words: Sequence[str],
    **chosen: Any,
) -> None:
    """Give one task to several engines, each in its own worktree.

    Each engine runs with each model. By default a session may write to its worktree, reaches only
    package registries and cannot read your credentials. The exit status is 3 unless some turn
    completed and passed the check.
    """
    if chosen["approvals"] == "ask" or chosen["tools_file"]:
        raise click.UsageError("Nobody answers in a comparison, so it takes no ask and no --tools")
    text = options.read_prompt(words, has_images=False)
    wanted = options.SessionOptions(engine=None, model=None, worktree=True, **chosen)
    engines = [engine.strip() for engine in engines]
    with connect(*engines) as router:
        engines = engines or [router.client.get_settings().default_engine]
        entrants = list(product(engines, [model.strip() for model in models] or [""]))
        if len(entrants) > _MAX_ATTEMPTS:
            raise click.UsageError(f"A comparison has at most {_MAX_ATTEMPTS} sessions")
        for engine in engines:
            router.require_engine(engine)
        router.screen.activity(f"Running {count(len(entrants), 'session')}")
        attempts = router.client.compare(
            text,
            entrants,
            check=check,
            max_seconds=max_seconds,
            max_cost=max_cost,
            **wanted.for_new_session(),
        )
        router.screen.activity("")
        if as_json:
            _print_json(attempts)
        else:
            _print(router.screen, attempts)
    raise click.exceptions.Exit(0 if any(each.succeeded for each in attempts) else Exit.TURN_FAILED)


def _print(screen: Screen, attempts: Sequence[Attempt]) -> None:
    print_table(screen, _HEADING, map(_row, attempts))
    for attempt in attempts:
        if attempt.error or (attempt.result and not attempt.result.completed):
            why = attempt.error or (attempt.result and describe_end(attempt.result.ended))
            name = attempt.session.id if attempt.session else attempt.engine
            screen.note((one_line(f"{name}: {why}"), "bad"))
    if any(attempt.session for attempt in attempts):
        screen.note(("See one with `omniloop diff SESSION`, and take it with `apply`.", "faint"))


def _row(attempt: Attempt) -> list[Piece]:
    session = attempt.session or v1.Session(id="none", model=attempt.model or "")
    row: list[Piece] = [(session.id, "accent"), attempt.engine, session.model or "native"]
    if attempt.result is None:
        return [*row, ("did not run", "bad"), "", "", ""]
    ended = attempt.result.ended
    change = describe_change(ended.change) if ended.HasField("change") else "not known"
    return [
        *row,
        change if attempt.result.completed else (f"{change}, unfinished", "bad"),
        describe_check(attempt.check) if attempt.check else "",
        f"{attempt.seconds:.1f} s",
        f"${ended.usage.cost_usd:.4f}" if ended.usage.HasField("cost_usd") else "unknown",
    ]


def _print_json(attempts: Sequence[Attempt]) -> None:
    from google.protobuf.json_format import MessageToDict

    for attempt in attempts:
        ended = attempt.result.ended if attempt.result else None
        parts = {"session": attempt.session, "turnEnded": ended, "check": attempt.check}
        fields = {name: MessageToDict(part) for name, part in parts.items() if part is not None}
        error = {"error": str(attempt.error)} if attempt.error else {}
        print(json.dumps({"engine": attempt.engine, "seconds": attempt.seconds, **fields, **error}))
