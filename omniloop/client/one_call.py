"""Adds the clients' method that goes from a prompt to its answer."""

import inspect
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from omniloop.client.api import Api, TurnT
from omniloop.client.arguments import SchemaLike
from omniloop.client.blocking import blocking_or_async, outcome_of
from omniloop.client.turn import TurnFailedError, TurnResult
from omniloop.errors import OmniloopError


class OneCallApi(Api[TurnT]):
    """It has no RPC of its own."""

    @blocking_or_async
    async def run(
        self,
        /,
        prompt: str,
        *,
        result: SchemaLike | None = None,
        session_id: str | None = None,
        timeout: float | None = None,
        **options: Any,
    ) -> Any:
        """Runs one turn, and returns its text, or with `result`, a value of that type or schema.

        `options` are those of `prompt`, and unless you give `session_id`, of `create_session`. A
        new session works in the current folder with `safe_defaults`, and asks if you give
        `on_approval` or `on_question`.

        It raises `TurnFailedError` unless the turn completes. If it is left early, as by `timeout`
        or Ctrl-C, it cancels the turn.
        """
        of_prompt = inspect.signature(self.prompt).parameters.keys() & options.keys()
        turn_options = {name: options.pop(name) for name in of_prompt}
        if session_id is None:
            asks = turn_options.get("on_approval") or turn_options.get("on_question")
            usual: dict[str, Any] = {
                "cwd": ".",
                "safe_defaults": True,
                "approvals": "ask" if asks else None,
            }
            if request_id := turn_options.get("request_id"):
                usual["request_id"] = f"{request_id}/session"
            session_id = (await outcome_of(self.create_session(**usual | options))).id
        elif options:
            raise TypeError(f"run() takes {min(options)} only for a new session")
        started = self.prompt(session_id, prompt, result_schema=result, **turn_options)
        turn: Any = await outcome_of(started)
        try:
            ended: TurnResult = await outcome_of(turn.result(timeout))
        except BaseException:
            with suppress(OmniloopError):
                await outcome_of(turn.cancel())
            raise
        if not ended.completed:
            raise TurnFailedError(ended)
        if result is None:
            return ended.text
        return ended.value if isinstance(result, str | Mapping) else ended.parse(result)
