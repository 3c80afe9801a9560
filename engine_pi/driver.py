"""One session's Pi process, and the control of its turns."""

import asyncio
import json
from collections.abc import Callable, Coroutine, Sequence
from contextlib import suppress
from typing import Any

from engine_pi import commands, dialogs, permissions, route, session_file
from engine_pi.errors import code_of
from engine_pi.jobs import Jobs
from engine_pi.rpc import PiRpc
from engine_pi.runtime import Runtime
from engine_pi.translate import Translator, own_message
from omniloop import v1
from omniloop.failures import Code
from omniloop.kit.driver import (
    Conversation,
    EngineError,
    Kit,
    NativeStateLostError,
    Prompt,
    SessionSpec,
    TurnOverError,
)
from omniloop.kit.environment import PROXY_VARIABLES
from omniloop.kit.native import Json, translated
from omniloop.kit.reports import Notice, TurnDone, TurnFailed

_REPLY_TIMEOUT_SECONDS = 120
_AFTER_TURN_SECONDS = 0.02


class PiConversation(Conversation):
    """A turn ends when Pi's agent has settled and Pi has responded to every prompt and steer."""

    native_ref = session_file.NAME

    def __init__(self, runtime: Runtime, spec: SessionSpec, kit: Kit) -> None:
        self._runtime = runtime
        self._spec = spec
        self._kit = kit
        self._env = runtime.environment(*(() if spec.route else PROXY_VARIABLES))
        self._env["TMPDIR"] = str(permissions.scratch(spec))
        self._rpc = PiRpc(self._receive, self._lost)
        self._translate = Translator()
        self._dialogs = dialogs.Dialogs(
            spec, kit, runtime.command("outside.mjs"), self._env, self._receive
        )
        self._open_dialogs: set[asyncio.Task[None]] = set()
        self._ready: asyncio.Future[Json] = asyncio.get_running_loop().create_future()
        self._awaited = {self._ready}
        self._unanswered = 0
        self._steers_on_their_way = 0
        self._compacting = False
        self._is_metered = False
        self._end: TurnDone | TurnFailed | None = None
        self._refusal: TurnFailed | None = None
        self._interrupted = False
        self._jobs = Jobs(self._rpc.child, runtime.node)

    async def start(self, launcher: Sequence[str]) -> None:
        """Starts Pi inside this sandbox, and waits until it has loaded the session."""
        spec = self._spec
        command = [*launcher, *self._runtime.command("launch.mjs"), "--mode", "rpc"]
        command += ["--session", str(session_file.path_of(spec))]
        command += [*route.arguments(spec), *permissions.trust_arguments(spec)]
        setup = {
            **route.setup(spec),
            "confined": permissions.is_confined(spec),
            "ask": spec.ask,
            "tools": [tool.listing() for tool in spec.tools],
            "hasEffort": bool(spec.reasoning_effort),
            "instructions": f"{permissions.briefing(spec)}\n\n{spec.instructions}".strip(),
        }
        try:
            await self._rpc.child.start(command, env=self._env, cwd=spec.cwd)
            self._rpc.child.send(setup)
            self.route = route.selected(spec, await self._wait(self._ready))
        except BaseException:
            await self.kill()
            raise

    @property
    def has_background_work(self) -> bool:
        return bool(self._jobs.running())

    async def prompt(self, prompt: Prompt) -> None:
        try:
            # Pi would go on from memory, and save nothing that could be resumed.
            session_file.require(self._spec, entries=False)
        except NativeStateLostError as loss:
            self._kit.lost(loss.code, str(loss))
            return
        if prompt.context or prompt.is_metered != self._is_metered:
            self._is_metered = prompt.is_metered
            setup = json.dumps({"context": prompt.context, "isMetered": prompt.is_metered})
            await self._call({"type": "prompt", "message": f"/{commands.PREPARE} {setup}"})
        self._note_older_jobs()
        self._compacting = _is_compact(prompt)
        self._submit(prompt, "followUp", self._prompt_answered)

    async def steer(self, prompt: Prompt) -> None:
        if self._interrupted or self._compacting or not self._is_busy:
            raise TurnOverError
        if _is_compact(prompt):
            raise EngineError(Code.INVALID_REQUEST, "Send /compact as a prompt, not as a steer.")
        # A command may run for long. Plain words are in Pi's queue at once.
        plain = prompt.command is None
        self._steers_on_their_way += plain

        def answered(response: Json) -> None:
            self._steers_on_their_way -= plain
            if not response["success"]:
                self._kit.report([Notice("warning", f"Pi refused a steer: {response['error']}")])
            self._answered(response)

        # Pi's own `steer` command, if it came too late, would leak into the next turn.
        self._submit(prompt, "steer", answered)

    async def interrupt(self) -> None:
        if self._is_busy:
            self._interrupted = True
            self._abort()

    async def inspect(self) -> tuple[Sequence[v1.Command], Sequence[v1.ContextFile]]:
        listed = (await self._call({"type": "get_commands"}))["data"]["commands"]
        return commands.usable(listed), commands.context_files(self._ready.result())

    async def close(self) -> None:
        await self._rpc.child.close()
        await self.kill()

    async def kill(self) -> None:
        self._withdraw_dialogs()
        await self._rpc.child.kill()
        await asyncio.gather(*self._open_dialogs, return_exceptions=True)

    @property
    def _is_busy(self) -> bool:
        return self._unanswered > 0 or self._translate.running

    def _submit(self, prompt: Prompt, if_busy: str, then: Callable[[Json], None]) -> None:
        images = [
            {"type": "image", "mimeType": i.media_type, "data": i.base64} for i in prompt.images
        ]
        # Pi knows a command only at the very start, and with a space after its name.
        text = "/{} {}".format(*prompt.command).rstrip() if prompt.command else prompt.text
        self._unanswered += 1
        self._rpc.send(
            {"type": "prompt", "message": text, "images": images, "streamingBehavior": if_busy},
            then,
        )

    def _prompt_answered(self, response: Json) -> None:
        self._compacting = False
        if not response["success"]:
            words = response["error"]
            self._refusal = TurnFailed(code_of(words, otherwise=Code.ENGINE_ERROR), words)
        self._answered(response)

    def _answered(self, response: Json) -> None:
        if not response["success"]:
            self._began(False)
        elif response["data"]["disposition"] == "handled":
            # An extension took it, and may have started a run that does not show yet.
            self._rpc.send({"type": "get_state"}, lambda r: self._began(r["data"]["isStreaming"]))
        else:
            self._began(True)

    def _began(self, run: bool) -> None:
        self._translate.running |= run
        if self._interrupted:
            # An abort that came before the run began had no effect.
            self._abort()
        self._unanswered -= 1
        self._end_turn_if_over()

    def _abort(self) -> None:
        if self._steers_on_their_way:
            # It would reach the queue just after that is cleared. Its answer brings us back here.
            return
        self._withdraw_dialogs()
        self._rpc.send({"type": "clear_queue"})
        self._rpc.send({"type": "abort"})

    def _receive(self, event: Json) -> None:
        reports = translated(self._translate, event)
        if reports and isinstance(end := reports[-1], TurnDone | TurnFailed):
            self._end = end
            self._kit.report(reports[:-1])
            self._end_turn_if_over()
            return
        self._kit.report(reports)
        kind = event.get("type")
        if kind == "tool_execution_start":
            self._jobs.may_exist = True
        elif kind == "extension_ui_request":
            if event["method"] in dialogs.METHODS:
                self._open_dialog(self._answer(event))
            elif (message := own_message(event)) and message["type"] == "ready":
                _resolve(self._ready, message)

    def _end_turn_if_over(self) -> None:
        if self._is_busy:
            return
        end = self._refusal or self._end or self._translate.end_turn(self._interrupted)
        self._refusal = self._end = None
        if self._interrupted:
            self._interrupted = False
            self._jobs.kill_new()
        self._withdraw_dialogs()
        self._kit.report([end])
        if self._jobs.may_exist:
            # Mostly there are none, and then the next prompt need not wait for a listing.
            asyncio.get_running_loop().call_later(_AFTER_TURN_SECONDS, self._note_older_jobs)

    def _open_dialog(self, answering: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(answering)
        self._open_dialogs.add(task)
        task.add_done_callback(self._open_dialogs.discard)

    async def _answer(self, dialog: Json) -> None:
        fields: Json = {"cancelled": True}
        try:
            # Pi stops waiting after a dialog's timeout, and does not say so.
            with suppress(TimeoutError):
                async with asyncio.timeout(dialog.get("timeout", 0) / 1000 or None):
                    fields = await self._dialogs.answer(dialog)
        finally:
            self._rpc.child.send({"type": "extension_ui_response", "id": dialog["id"], **fields})

    def _withdraw_dialogs(self) -> None:
        for task in self._open_dialogs:
            task.cancel()

    def _note_older_jobs(self) -> None:
        if not self._is_busy:
            self._jobs.note_older()

    async def _call(self, command: Json) -> Json:
        response: asyncio.Future[Json] = asyncio.get_running_loop().create_future()
        self._rpc.send(command, lambda reply: _resolve(response, reply))
        return await self._wait(response)

    async def _wait(self, reply: asyncio.Future[Json]) -> Json:
        self._awaited.add(reply)
        try:
            return await asyncio.wait_for(reply, _REPLY_TIMEOUT_SECONDS)
        except TimeoutError:
            message = f"Pi did not answer in {_REPLY_TIMEOUT_SECONDS} s."
            raise EngineError(Code.STALLED, message) from None
        finally:
            self._awaited.discard(reply)

    def _lost(self, code: Code, message: str) -> None:
        started = self._ready.done()
        for reply in self._awaited:
            if not reply.done():
                reply.set_exception(EngineError(code, message))
        if started:
            self._kit.lost(code, message)


def _is_compact(prompt: Prompt) -> bool:
    return prompt.command is not None and prompt.command[0] == "compact"


def _resolve(future: asyncio.Future[Json], result: Json) -> None:
    if not future.done():
        future.set_result(result)
