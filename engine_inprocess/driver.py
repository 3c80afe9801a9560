"""Runs one session in a shared dsh process."""

import asyncio
import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from engine_inprocess import interactions, route, runtime
from engine_inprocess.process import DshProcess
from engine_inprocess.storage import Storage
from engine_inprocess.translate import PROMPT_SENT, Translator
from omniloop import v1
from omniloop.failures import Code
from omniloop.kit.descendants import kill_marked
from omniloop.kit.driver import Conversation, EngineError, Kit, Prompt, SessionSpec, TurnOverError
from omniloop.kit.native import Json, translated

# dsh gives a command 3 s to end. The kit gives up on `kill` after 10.
_FORCED_CLOSE_SECONDS = 6


class DshConversation(Conversation):
    """One open session. It talks to the `Conversation` of the same id in the plugin."""

    def __init__(self, process: DshProcess, spec: SessionSpec, kit: Kit, storage: Storage) -> None:
        self.native_ref = spec.native_ref or str(uuid.uuid4())
        self.route = route.selected(spec)
        self._process = process
        self._spec = spec
        self._kit = kit
        self._storage = storage
        self._translator = Translator()
        self._asks: dict[str, asyncio.Task[None]] = {}

    @property
    def has_background_work(self) -> bool:
        return self._translator.has_background_work

    async def open(self, model: Json) -> None:
        """Creates or resumes the session."""
        spec, sandbox = self._spec, self._spec.tool_sandbox
        if sandbox:
            # dsh runs a workflow by starting its own executable.
            own = [
                spec.folder,
                self._storage.spill_of(self.native_ref),
                Path(runtime.executable()).parent,
            ]
            sandbox.grant(readable=own)
        settings = {
            "resume": spec.native_ref is not None,
            "cwd": str(spec.cwd),
            "folder": str(spec.folder),
            "sandbox": spec.sandbox,
            "ask": spec.ask,
            "takesApprovals": spec.takes_approvals,
            "runner": list(sandbox.runner) if sandbox else [],
            "env": dict(spec.env),
            "instructions": f"{sandbox.briefing if sandbox else ''}\n\n{spec.instructions}".strip(),
            "tools": [tool.listing() for tool in spec.tools],
        }
        self._process.listen(self.native_ref, self)
        try:
            await self._call("open", settings=settings | model)
        except BaseException:
            await self.kill()
            raise

    async def prompt(self, prompt: Prompt) -> None:
        self.receive(PROMPT_SENT)
        command = prompt.command[0] if prompt.command else None
        await self._call(
            "prompt",
            command=command,
            context=prompt.context,
            isMetered=prompt.is_metered,
            **_content(prompt),
        )

    async def steer(self, prompt: Prompt) -> None:
        if not (await self._call("steer", **_content(prompt)))["taken"]:
            raise TurnOverError

    async def interrupt(self) -> None:
        if mark := (await self._call("cancel")).get("mark"):
            await self._kill_commands(mark)

    async def inspect(self) -> tuple[Sequence[v1.Command], Sequence[v1.ContextFile]]:
        loaded = await self._call("inspect")
        return (
            [v1.Command(**command) for command in loaded["commands"]],
            [v1.ContextFile(**file) for file in loaded["files"]],
        )

    async def close(self) -> None:
        self._detach()
        await self._call("close")
        await self._kill_commands(self.native_ref)

    async def kill(self) -> None:
        self._detach()
        await self._kill_commands(self.native_ref)
        try:
            await asyncio.wait_for(self._call("close"), _FORCED_CLOSE_SECONDS)
        except TimeoutError:
            await self._process.kill("dsh was killed because it would not stop a session.")
        except EngineError:
            pass  # It is closed all the same, or the process has gone.

    def receive(self, message: Json) -> None:
        """Takes a notification from the plugin."""
        params = message["params"]
        match message["method"]:
            case "approval" | "questions" | "tool" | "step" | "check":
                self._asks[params["ask"]] = asyncio.create_task(self._ask(message))
            case "withdrawn":
                if task := self._asks.pop(params["ask"], None):
                    task.cancel()
            case "unsaved" if params["missing"]:
                self.lost(Code.NATIVE_STATE_LOST, "its log has been deleted")
            case "unsaved":
                self.lost(Code.ENGINE_ERROR, f"dsh cannot save the session: {params['message']}")
            case "stored":
                self._storage.add_image(self.native_ref, params["digest"])
            case method:
                self._kit.report(translated(self._translator.translate, message))
                if method == "subagent":
                    self._storage.add_subagent(self.native_ref, params["subagent"])
                    if sandbox := self._spec.tool_sandbox:
                        sandbox.grant(readable=[self._storage.spill_of(params["subagent"])])

    def lost(self, code: Code, message: str) -> None:
        """Tells the kit that the session cannot go on."""
        self._kit.lost(code, message)

    async def _ask(self, message: Json) -> None:
        params = message["params"]
        answer = await self._answer(message)
        del self._asks[params["ask"]]
        with suppress(EngineError):  # The process has gone, which `lost` reports.
            await self._call("answer", ask=params["ask"], answer=answer)

    async def _answer(self, message: Json) -> Json:
        params = message["params"]
        call_id = params.get("callId", "")
        if message["method"] == "step":
            await self._kit.before_model_call(params.get("caller"))
            return {}
        if message["method"] == "check":
            return await self._check(params)
        if message["method"] == "tool":
            name, arguments, subagent = params["name"], params["input"], params.get("caller")
            return (await self._kit.call_tool(name, arguments, call_id, subagent)).as_mcp()
        response = await self._kit.ask(interactions.request(message, self._spec.cwd), call_id)
        return interactions.answer(message, response)

    async def _check(self, subject: Json) -> Json:
        sandbox = self._spec.tool_sandbox
        assert sandbox
        if "url" in subject:
            objection = await sandbox.check_url(subject["url"])
        else:
            objection = await sandbox.check_file(Path(subject["path"]), subject["use"])
        return {"objection": asdict(objection)} if objection else {}

    def _detach(self) -> None:
        if self._process.listener(self.native_ref) is self:
            self._process.stop_listening(self.native_ref)
        for task in self._asks.values():
            task.cancel()

    async def _kill_commands(self, mark: str) -> None:
        """Kills the commands of a session or a turn, which the plugin names in each shell."""
        await kill_marked(
            self._process.rpc.child, lambda env: env.get("DSH_OMNILOOP_TURN", "").startswith(mark)
        )

    async def _call(self, method: str, **params: object) -> Json:
        result: Json = await self._process.call(method, {"session": self.native_ref, **params})
        return result


def _content(prompt: Prompt) -> Json:
    images = [{"mediaType": image.media_type, "data": image.base64} for image in prompt.images]
    return {"text": prompt.text, "images": images}
