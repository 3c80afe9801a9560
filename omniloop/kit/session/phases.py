"""The phases of a turn in an engine service, and the one table of the moves between them.

This module is pure. Whatever the kit needs to know about how far a turn has come, it reads from
the phase. docs/turn-phases.md is generated from this file, with the words that stand here.
"""

from collections.abc import Mapping
from enum import Enum


class Phase(Enum):
    """How far a turn has come. Each value explains its phase."""

    QUEUED = (
        "The router has handed the turn over. It waits for the session's lock, and for any turn "
        "that is still running. The log has nothing of it yet."
    )
    OPENING = (
        "The turn has started in the log. The kit opens the native conversation, unless that is "
        "open already."
    )
    SENDING = (
        "The kit has given the prompt to the driver. The driver cannot take a steer or an "
        "interrupt yet."
    )
    RUNNING = "The engine works on the turn. Steers reach it only in this phase."
    CORRECTING = (
        "The engine has finished, but its answer does not fit the prompt's `result_schema`. The "
        "kit works out what is wrong, so that it can ask again."
    )
    STOPPED_OPENING = "The engine never got the prompt, so the kit ends the turn at once."
    STOPPED_SENDING = "The kit waits until the driver can take an interrupt."
    STOPPED_CORRECTING = "The engine is at rest, so the kit ends the turn and does not ask again."
    INTERRUPTING = "The kit tells the engine to stop, and waits for it to report the turn's end."
    ENDED = "The turn has ended in the log."
    REFUSED = "The turn never started here. The kit gives it back to the router."


class Trigger(Enum):
    """Something that happens to a turn. Each value explains its trigger."""

    BEGIN = "The kit logs `turn_started`."
    SEND = "The kit calls `Conversation.prompt`, with the prompt or with a correction."
    ACCEPT = "`Conversation.prompt` returns."
    MISFIT = "The engine reports the turn as completed, with an answer that breaks the schema."
    STOP = (
        "A host cancels the turn, its budget runs out, the engine stalls, the outbox overflows, or "
        "the router no longer holds the turn open. A queued turn is also stopped when its session "
        "is shut."
    )
    END = "The kit logs `turn_ended`, because the engine has finished or because something failed."


PROMPTED_START = Phase.QUEUED
UNPROMPTED_START = Phase.RUNNING
"""An engine may begin a turn by itself, as when a background command ends."""

TRANSITIONS: Mapping[Phase, Mapping[Trigger, Phase]] = {
    Phase.QUEUED: {
        Trigger.BEGIN: Phase.OPENING,
        Trigger.STOP: Phase.REFUSED,
    },
    Phase.OPENING: {
        Trigger.SEND: Phase.SENDING,
        Trigger.STOP: Phase.STOPPED_OPENING,
        Trigger.END: Phase.ENDED,
    },
    Phase.SENDING: {
        Trigger.ACCEPT: Phase.RUNNING,
        Trigger.MISFIT: Phase.CORRECTING,
        Trigger.STOP: Phase.STOPPED_SENDING,
        Trigger.END: Phase.ENDED,
    },
    Phase.RUNNING: {
        Trigger.MISFIT: Phase.CORRECTING,
        Trigger.STOP: Phase.INTERRUPTING,
        Trigger.END: Phase.ENDED,
    },
    Phase.CORRECTING: {
        Trigger.SEND: Phase.SENDING,
        Trigger.STOP: Phase.STOPPED_CORRECTING,
        Trigger.END: Phase.ENDED,
    },
    Phase.STOPPED_OPENING: {
        Trigger.END: Phase.ENDED,
    },
    Phase.STOPPED_SENDING: {
        Trigger.ACCEPT: Phase.INTERRUPTING,
        Trigger.END: Phase.ENDED,
    },
    Phase.STOPPED_CORRECTING: {
        Trigger.END: Phase.ENDED,
    },
    Phase.INTERRUPTING: {
        Trigger.END: Phase.ENDED,
    },
    Phase.ENDED: {},
    Phase.REFUSED: {},
}

FINAL = frozenset(phase for phase, moves in TRANSITIONS.items() if not moves)
STOPPED_OR_FINAL = frozenset(
    phase for phase, moves in TRANSITIONS.items() if Trigger.STOP not in moves
)
WITH_ENGINE = frozenset({Phase.SENDING, Phase.RUNNING, Phase.STOPPED_SENDING, Phase.INTERRUPTING})
"""The engine has the prompt. In any other phase, an end that it reports is not this turn's."""


class IllegalTransitionError(Exception):
    """The kit has a bug: it tried a move that the table does not have."""


def allows(phase: Phase, trigger: Trigger) -> bool:
    """Tells whether the trigger can happen in this phase."""
    return trigger in TRANSITIONS[phase]


def next_phase(phase: Phase, trigger: Trigger) -> Phase:
    """Returns the phase that the trigger leads to, or raises `IllegalTransitionError`."""
    if not allows(phase, trigger):
        raise IllegalTransitionError(f"{trigger.name} cannot happen to a turn in {phase.name}.")
    return TRANSITIONS[phase][trigger]
