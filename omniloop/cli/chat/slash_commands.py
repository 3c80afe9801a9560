"""Carries out the chat's own "/" commands. Each blocks, and returns the session to go on in."""

import re
from collections.abc import Callable
from typing import NamedTuple

from omniloop import v1
from omniloop.cli.commands.changes import show_patch, turn_named
from omniloop.cli.output import describe_change, print_table
from omniloop.cli.printable import one_line
from omniloop.cli.router import RouterConnection
from omniloop.errors import OmniloopError

_KEYS = {
    "Enter": "Send. While the agent works, this steers it",
    "Alt-Enter, or \\ and Enter": "Begin another line",
    "Tab": "Complete a /command or an @file",
    "Up, Ctrl-R": "Find what you have typed before",
    "Ctrl-C": "Stop the turn, or clear the line",
    "Ctrl-D": "Leave",
}


class Command(NamedTuple):
    """With no `run`, the conversation carries it out itself."""

    argument: str
    about: str
    run: Callable[[RouterConnection, v1.Session, str], v1.Session] | None = None


def _diff(router: RouterConnection, session: v1.Session, turn: str) -> v1.Session:
    turn_id = turn_named(router, session, turn) if turn else None
    found = router.client.get_diff(session.id, turn_id=turn_id)
    show_patch(router.screen, found.patch)
    router.screen.out((f"In all: {describe_change(found.change)}.", "faint"))
    return session


def _rewind(router: RouterConnection, session: v1.Session, turn: str) -> v1.Session:
    if turn.lower() == "undo":
        rewound = router.client.rewind_session(session.id, undo=True)
    else:
        if re.fullmatch("-[0-9]{1,9}", turn):
            turn = str(max(sum(1 for _ in router.client.list_turns(session.id)) + int(turn), 0))
        turn_id = None if turn == "0" else turn_named(router, session, turn)
        rewound = router.client.rewind_session(
            session.id, turn_id=turn_id, to_start=turn_id is None, in_place=True
        )
    words = f"Changed {describe_change(rewound.change)}. /rewind undo takes that back."
    router.screen.out(words if rewound.change.file_count else "No file differs.")
    if rewound.left_out:
        router.warn(
            f"These files are too large, and stay as they are: {', '.join(rewound.left_out)}"
        )
    return session


def _model(router: RouterConnection, session: v1.Session, model: str) -> v1.Session:
    if model:
        session = router.client.update_session(session.id, model=model)
        router.warn(session.route_problem)
    else:
        for each in router.client.list_models():
            router.screen.out(one_line(each.id))
    when = " from the next turn on" if session.unchanged_turn_id else ""
    router.screen.out(one_line(f"The model is {session.model or 'native'}{when}."))
    return session


def _hand_off(router: RouterConnection, session: v1.Session, argument: str) -> v1.Session:
    engine, _, model = argument.partition(" ")
    if not engine:
        engines = ", ".join(each.id for each in router.client.list_engines())
        raise OmniloopError(f"Name an engine: {engines}.")
    if router.client.get_session(session.id).running_turn_id:
        raise OmniloopError("Let the turn end first, or stop it with Ctrl-C.")
    router.require_engine(engine)
    return router.client.hand_off_session(session.id, engine=engine, model=model.strip() or None)


def _help(router: RouterConnection, session: v1.Session, _: str) -> v1.Session:
    rows = [[f"/{name} {it.argument}", it.about] for name, it in COMMANDS.items()]
    rows.append(["/NAME", "Run one of the engine's own commands or skills"])
    print_table(router.screen, (), [*rows, *map(list, _KEYS.items())])
    return session


COMMANDS = {
    "diff": Command("[TURN]", "Show what the session or one turn has changed", _diff),
    "rewind": Command("[TURN|undo]", "Take the files back, by default by one turn", _rewind),
    "model": Command("[ROUTE/MODEL]", "List the models, or change to one", _model),
    "handoff": Command("ENGINE [MODEL]", "Go on with another engine", _hand_off),
    "approve": Command("", "Let a session that is planning act"),
    "help": Command("", "List the commands and the keys", _help),
    "exit": Command("", "Leave"),
}
