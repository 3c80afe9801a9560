"""Refuses the slash commands that would put omniloop's record out of step with the engine."""

from omniloop.failures import Code
from omniloop.kit.driver import HOW_TO_SEND_AS_TEXT, Engine, EngineError, Prompt

_ALWAYS_RESERVED = {
    "clear": "To start afresh, make a new session.",
    "model": "To change the model, use UpdateSession (omniloop run -s SESSION -m MODEL).",
}


def is_reserved(name: str, engine: Engine) -> bool:
    """Tells whether the kit refuses the command with this name."""
    return name in _ALWAYS_RESERVED or name in engine.reserved_commands


def refuse_reserved(prompt: Prompt, engine: Engine) -> None:
    """Raises `EngineError` if the prompt is a reserved command, and says what to do instead."""
    name = prompt.command[0].lower() if prompt.command else ""
    if is_reserved(name, engine):
        message = f"/{name} would put omniloop's record out of step with the engine."
        sentences = (message, _ALWAYS_RESERVED.get(name), HOW_TO_SEND_AS_TEXT)
        raise EngineError(Code.INVALID_REQUEST, " ".join(filter(None, sentences)))
