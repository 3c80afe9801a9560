"""Answers what Codex asks in one thread: approvals, questions and calls of the host's tools."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import replace
from typing import NamedTuple

from engine_codex import tools
from engine_codex.interactions import Interaction, interaction
from engine_codex.tool_calls import ToolCalls
from omniloop import v1
from omniloop.kit.driver import Approval, Kit, ToolOutcome
from omniloop.kit.jsonrpc import JsonRpc
from omniloop.kit.native import Json
from omniloop.kit.reports import Native, Notice, Report, ToolCallDone

_REFUSAL = v1.InteractionResponse(decision=v1.Decision(allow=False))
_APPROVAL = v1.InteractionResponse(decision=v1.Decision(allow=True))
_SAME_ID = (
    "Two tool calls with the same id were waiting at once. Codex would confuse their answers, "
    "so both were refused. Make such calls one at a time."
)

FindCall = Callable[[str, Json], ToolCallDone | None]
"""Takes the provider's id of a call and a request's parameters, and finds the call."""


class _Waiting(NamedTuple):
    task: asyncio.Task[None]
    codex_key: tuple[str, str]
    """Codex gives an answer to the latest request with this method and call id."""


class Requests:
    """Holds the requests that wait for a host. It calls `on_answered` as each of them ends."""

    def __init__(
        self,
        rpc: JsonRpc,
        kit: Kit,
        *,
        tool_calls: ToolCalls | None,
        tell_model: Callable[[str], Awaitable[None]],
        subagent: str | None,
        on_answered: Callable[[], None],
    ) -> None:
        self._rpc = rpc
        self._kit = kit
        self._tool_calls = tool_calls
        self._tell_model = tell_model
        self._subagent = subagent
        self._on_answered = on_answered
        self._waiting: dict[object, _Waiting] = {}

    @property
    def are_waiting(self) -> bool:
        """Says whether any request has no answer yet."""
        return bool(self._waiting)

    def serve(self, message: Json, find_call: FindCall) -> list[Report]:
        """Answers a request, now or once the host has, and returns what is to be logged."""
        request_id, method, params = message["id"], message["method"], message["params"]
        native_id = str(params.get("callId", params.get("itemId", "")))
        # Input for a running command is asked for under that command's item, with an id of its own.
        own_id = str(params.get("approvalId") or native_id)
        call = find_call(own_id, params) or find_call(native_id, params)
        call_id = call.call_id if call else native_id
        # The requests of a workspace's MCP servers name no call, and Codex tells those apart.
        key = (method, str(request_id) if "serverName" in params else own_id)

        if method == "item/tool/call":
            if self._withdraw_others(key):
                outcome = ToolOutcome([_SAME_ID], is_error=True)
                self._rpc.answer(request_id, tools.dynamic_result(outcome))
                return [Notice("warning", _SAME_ID)]
            self._wait(request_id, key, self._call_tool(request_id, params, call_id))
        elif (asked := _read(method, params, call)) is None:
            self._rpc.refuse(request_id, "omniloop does not handle this request")
            return [Native(method, params)]
        elif self._withdraw_others(key):
            self._rpc.answer(request_id, asked.answer(_REFUSAL))
            return [Notice("warning", _SAME_ID)]
        elif self._tool_calls and own_id in self._tool_calls.approved:
            self._rpc.answer(request_id, asked.answer(_APPROVAL))
        else:
            if isinstance(asked.request, Approval) and self._tool_calls:
                files = () if asked.request.command else self._tool_calls.patched.get(own_id, ())
                asked = replace(asked, request=replace(asked.request, paths=files))
            self._wait(request_id, key, self._put_to_host(request_id, asked, call_id))
        return []

    def withdraw(self, request_id: object) -> None:
        """Stops waiting for the answer to one request."""
        if waiting := self._waiting.pop(request_id, None):
            waiting.task.cancel()

    def withdraw_all(self) -> None:
        """Stops waiting for every answer."""
        for request_id in [*self._waiting]:
            self.withdraw(request_id)

    def _withdraw_others(self, key: tuple[str, str]) -> bool:
        others = [each for each, waiting in self._waiting.items() if waiting.codex_key == key]
        for request_id in others:
            self.withdraw(request_id)
        return bool(others)

    def _wait(
        self, request_id: object, key: tuple[str, str], answering: Coroutine[None, None, None]
    ) -> None:
        def finish(_: object) -> None:
            self._waiting.pop(request_id, None)
            self._on_answered()

        task = asyncio.create_task(answering)
        self._waiting[request_id] = _Waiting(task, key)
        task.add_done_callback(finish)

    async def _call_tool(self, request_id: object, params: Json, call_id: str) -> None:
        name, arguments = params["tool"], params["arguments"]
        outcome = await self._kit.call_tool(name, arguments, call_id, self._subagent)
        self._rpc.answer(request_id, tools.dynamic_result(outcome))

    async def _put_to_host(self, request_id: object, asked: Interaction, call_id: str) -> None:
        response = await self._kit.ask(asked.request, call_id, self._subagent)
        if not response.decision.allow and (words := response.decision.message.strip()):
            # Codex's answers have no place for the words of a refusal.
            await self._tell_model(f"A tool call was refused, with this reason: {words}")
        self._rpc.answer(request_id, asked.answer(response))


def _read(method: str, params: Json, call: ToolCallDone | None) -> Interaction | None:
    try:
        return interaction(method, params, call)
    except (AttributeError, LookupError, TypeError):
        return None
