"""Answers the dialogs of Pi's extensions: our calls to the service, and the user's own."""

import asyncio
import json
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path

from engine_pi import tools
from omniloop.kit.child import Child
from omniloop.kit.driver import Approval, EngineError, Kit, Question, SessionSpec
from omniloop.kit.native import Json, edit_in

METHODS = ("select", "confirm", "input", "editor")
"""An extension waits for an answer to each of these requests."""

_CANCELLED = {"cancelled": True}
_YES, _NO = "Yes", "No"


class Dialogs:
    """Answers for one conversation. `on_event` gets the live output of approved commands."""

    def __init__(
        self,
        spec: SessionSpec,
        kit: Kit,
        outside_command: list[str],
        env: dict[str, str],
        on_event: Callable[[Json], None],
    ) -> None:
        self._spec = spec
        self._kit = kit
        self._outside_command = outside_command
        self._env = env
        self._on_event = on_event
        # Two edits of one file must not overlap.
        self._outside = asyncio.Lock()

    async def answer(self, dialog: Json) -> Json:
        """Returns the fields of the response. Cancel the task to withdraw the request."""
        if dialog["method"] != "input" or dialog["title"] != "omniloop":
            return await self._foreign(dialog)
        request = json.loads(dialog["placeholder"])
        handlers = {
            "approval": self._approval,
            "file": self._file,
            "questions": self._questions,
            "tool": self._tool,
            "step": self._step,
        }
        return {"value": json.dumps(await handlers[request["type"]](request))}

    async def _tool(self, request: Json) -> Json:
        outcome = await self._kit.call_tool(request["name"], request["input"], request["callId"])
        return outcome.as_mcp()

    async def _file(self, request: Json) -> Json:
        assert self._spec.tool_sandbox
        objection = await self._spec.tool_sandbox.check_file(Path(request["path"]), request["use"])
        return asdict(objection) if objection else {}

    async def _step(self, _: Json) -> Json:
        await self._kit.before_model_call()
        return {}

    async def _foreign(self, dialog: Json) -> Json:
        is_confirm = dialog["method"] == "confirm"
        labels = [_YES, _NO] if is_confirm else dialog.get("options", [])
        text = "\n".join(filter(None, (dialog["title"], dialog.get("message"))))
        response = await self._kit.ask([Question(text, [(label, "") for label in labels])])
        if not response.HasField("answers"):
            return _CANCELLED
        value = ", ".join(response.answers.answers[0].values)
        return (
            {"confirmed": value.casefold() == _YES.casefold()} if is_confirm else {"value": value}
        )

    async def _questions(self, request: Json) -> Json:
        questions = [
            Question(
                asked["question"],
                [(o["label"], o.get("description", "")) for o in asked.get("options", [])],
                asked.get("multiple", False),
            )
            for asked in request["questions"]
        ]
        response = await self._kit.ask(questions, request["callId"])
        if not response.HasField("answers"):
            return _result(f"The user declined to answer. {response.decision.message}", True)
        pairs = zip(questions, response.answers.answers, strict=False)
        return _result("\n\n".join(f"{q.text}\n{', '.join(a.values)}" for q, a in pairs), False)

    async def _approval(self, request: Json) -> Json:
        tool, arguments, call_id = request["tool"], request["input"], request["callId"]
        _, title = tools.describe(tool, arguments)
        approval = Approval(tool, title, json.dumps(arguments), request["reason"])
        if tool == "bash":
            approval = replace(approval, command=arguments["command"])
        else:
            approval = replace(approval, paths=[Path(request["path"])], edit=edit_in(arguments))
        decision = (await self._kit.ask(approval, call_id)).decision
        if not decision.allow:
            return _result(f"This was not allowed. {decision.message}", True)
        if tool != "bash":  # It must be the very file that the rules have seen.
            arguments = {**arguments, "path": request["path"]}
        async with self._outside:
            return await self._run_outside(call_id, {"tool": tool, "input": arguments})

    async def _run_outside(self, call_id: str, call: Json) -> Json:
        """Runs exactly the call that the person saw in an unconfined process. Pi stays confined."""
        results: asyncio.Queue[Json] = asyncio.Queue()

        def receive(event: Json) -> None:
            if event["type"] == "tool_execution_end":
                results.put_nowait(event["result"])
            else:
                self._on_event({**event, "toolCallId": call_id})

        child = Child("Pi's tool", receive, lambda _, why: results.put_nowait(_result(why, True)))
        try:
            await child.start(self._outside_command, env=self._env, cwd=self._spec.cwd)
            child.send(call)
            return await results.get()
        except EngineError as error:
            return _result(str(error), True)
        finally:
            await child.kill()


def _result(text: str, is_error: bool) -> Json:
    return {"content": [{"type": "text", "text": text.strip()}], "isError": is_error}
