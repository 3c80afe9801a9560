"""Runs one session on a shared app-server: its own thread, and those of its subagents."""

import asyncio
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from engine_codex import permissions, user_settings
from engine_codex.home import users_home
from engine_codex.model_calls import ModelCalls
from engine_codex.rollout import replace_tools
from engine_codex.route import Endpoint
from engine_codex.server import AppServer
from engine_codex.thread import Thread
from engine_codex.tool_calls import ToolCalls
from omniloop import v1
from omniloop.failures import Code
from omniloop.kit.descendants import kill_marked
from omniloop.kit.driver import (
    Approval,
    Conversation,
    EngineError,
    Kit,
    Prompt,
    SessionSpec,
    TurnOverError,
)
from omniloop.kit.instructions import ToldInstructions
from omniloop.kit.jsonrpc import RemoteError
from omniloop.kit.native import Json
from omniloop.kit.reports import InSubagent, Report, SubagentBegan, TurnBegan, TurnFailed
from omniloop.kit.user_settings import settings_for
from omniloop.service.tasks import Tasks, to_the_end

_COMPACT = v1.Command(name="compact", description="Summarise the conversation", scope="builtin")
_SKILL_SCOPES = {"repo": "project", "system": "builtin"}
_RELEASE_SECONDS = 8  # The kit gives up on `kill` after 10.


class CodexConversation(Conversation):
    """One open session. The engine makes it, and then awaits `load`."""

    def __init__(self, server: AppServer, spec: SessionSpec, endpoint: Endpoint, kit: Kit) -> None:
        self.route = endpoint.selected
        self._server = server
        self._spec = spec
        self._endpoint = endpoint
        self._kit = kit
        self._threads: dict[str, Thread] = {}
        self._earlier_subagents: set[str] = set()
        """The open turn gave these subagents no work, so a cancel leaves them alone."""
        self._adoptions: set[asyncio.Task[None]] = set()
        self._instruction_files: list[str] = []
        self._stopping = asyncio.Lock()
        self._may_resume = False
        """The open turn may still be taken up again after an overflow, which happens only once."""
        self._resuming = Tasks()
        self._model_calls = self.relay_hooks = ModelCalls(spec, kit, self._threads)
        self._users, self._first_notices = settings_for(spec, user_settings.read)
        self._told = ToldInstructions(spec)
        self._tool_calls = None
        if sandbox := spec.tool_sandbox:
            permissions.grant_own_files(sandbox, server.codex_home)
            self._tool_calls = ToolCalls(spec, sandbox, server.stand_ins, self._ask_about_patch)

    async def load(self) -> None:
        """Starts or resumes the session's thread."""
        spec = self._spec
        effort = {"model_reasoning_effort": spec.reasoning_effort} if spec.reasoning_effort else {}
        allowed = permissions.config(spec, self._tool_calls, self._users, self._server.stand_ins)
        tools = [{"type": "function", **tool.listing()} for tool in spec.tools]
        params = {
            **permissions.for_thread(spec),
            "model": self.route.model or None,
            "developerInstructions": self._told.text or None,
            "config": {**self._endpoint.config, **allowed, **effort},
        }
        if spec.native_ref is None:
            # In the newer history mode a fork refers to its parent, which then cannot be deleted.
            loaded = await self._server.call(
                "thread/start", historyMode="legacy", dynamicTools=tools, **params
            )
        else:
            with suppress(RemoteError):  # Resuming it says what is wrong.
                found = await self._server.call("thread/read", threadId=spec.native_ref)
                await to_the_end(replace_tools, Path(found["thread"]["path"]), tools)
            loaded = await self._server.call_on_stored("thread/resume", spec.native_ref, params)
        self.native_ref = loaded["thread"]["id"]
        self.route.model = loaded["model"]
        self._instruction_files = loaded["instructionSources"]
        self._add_thread(self.native_ref, is_subagent=False).follow(loaded["thread"])

    @property
    def has_background_work(self) -> bool:
        return bool(self._adoptions) or any(each.is_working for each in self._threads.values())

    async def prompt(self, prompt: Prompt) -> None:
        if self._endpoint.problem:
            raise EngineError(Code.AUTH, self._endpoint.problem)
        # A cancelled turn ends before its commands are killed. This turn's must not go with them.
        async with self._stopping:
            thread = self._threads[self.native_ref]
            self._kit.report(self._first_notices)
            self._first_notices = []
            self._model_calls.is_metered = prompt.is_metered
            self._may_resume = not (prompt.command and prompt.command[0] == _COMPACT.name)
            if news := self._told.news:
                await self._inject("developer", news)
                self._told.note()
            if prompt.context:
                await self._inject("user", prompt.context)
            if prompt.command and prompt.command[0] == _COMPACT.name:
                await thread.begin("thread/compact/start")
            else:
                content = await self._input(prompt)
                await thread.begin("turn/start", input=content, **permissions.for_turn(self._spec))

    async def steer(self, prompt: Prompt) -> None:
        content = await self._input(prompt)
        turn_id = self._threads[self.native_ref].turn_id
        if turn_id is None:
            raise TurnOverError
        try:
            await self._server.call(
                "turn/steer", threadId=self.native_ref, expectedTurnId=turn_id, input=content
            )
        except RemoteError as error:
            raise TurnOverError from error

    async def interrupt(self) -> None:
        self._may_resume = False
        async with self._stopping:
            earlier_commands = self._threads[self.native_ref].earlier_commands
            await self._stop(self._earlier_subagents, earlier_commands)

    async def inspect(self) -> tuple[Sequence[v1.Command], Sequence[v1.ContextFile]]:
        skills = [
            v1.Command(
                name=skill["name"],
                description=skill["description"],
                scope=_SKILL_SCOPES.get(skill["scope"], "user"),
                is_skill=True,
            )
            for skill in await self._skills()
        ]
        return [_COMPACT, *skills], [self._context_file(Path(f)) for f in self._instruction_files]

    async def close(self) -> None:
        await self.kill()

    async def kill(self) -> None:
        await self._resuming.cancel()
        try:
            async with asyncio.timeout(_RELEASE_SECONDS):
                await self._stop()
                for thread_id in reversed(self._threads):
                    await self._server.unload(thread_id)
        except TimeoutError:
            await self._server.kill(
                "Codex was restarted because one of its threads would not stop."
            )
        except EngineError:
            pass  # The process has ended, and took the threads with it.
        finally:
            self._threads.clear()

    async def _stop(self, subagents: Collection[str] = (), commands: Collection[str] = ()) -> None:
        """Stops all the session's work, except the given subagents and commands.

        Parents are stopped first, so that none of them starts a subagent that would be missed.
        """
        stopped: set[str] = set()
        while waiting := [each for each in self._threads if each not in {*stopped, *subagents}]:
            if self._adoptions:
                await asyncio.wait(self._adoptions)
            for thread_id in waiting:
                await self._threads[thread_id].stop(commands)
            stopped.update(waiting)
            # Codex also loads a subagent to leave it a message. It would keep these permissions.
            with suppress(RemoteError):
                for thread_id in await self._server.loaded_descendants(self.native_ref):
                    self._subagent(thread_id)

        def is_marked(env: Mapping[str, str]) -> bool:
            is_spared = env.get("CODEX_TOOL_CALL_ID") in commands
            return env.get("CODEX_THREAD_ID") in stopped and not is_spared

        await kill_marked(self._server.rpc.child, is_marked)

    async def _inject(self, role: str, text: str) -> None:
        item = {"type": "message", "role": role, "content": [{"type": "input_text", "text": text}]}
        await self._server.call("thread/inject_items", threadId=self.native_ref, items=[item])

    async def _input(self, prompt: Prompt) -> list[Json]:
        content: list[Json] = [{"type": "text", "text": prompt.text}] if prompt.text else []
        if prompt.command:
            name, arguments = prompt.command
            if skill := next((s for s in await self._skills() if s["name"] == name), None):
                content = [
                    {"type": "text", "text": f"${name} {arguments}".rstrip()},
                    {"type": "skill", "name": name, "path": skill["path"]},
                ]
        return [*content, *({"type": "image", "url": image.data_url} for image in prompt.images)]

    async def _skills(self) -> list[Json]:
        found = await self._server.call("skills/list", cwds=[str(self._spec.cwd)], forceReload=True)
        return [skill for entry in found["data"] for skill in entry["skills"] if skill["enabled"]]

    def _context_file(self, path: Path) -> v1.ContextFile:
        if path.parent == self._server.codex_home.resolve():
            return v1.ContextFile(path=str(users_home() / path.name), scope="user")
        return v1.ContextFile(path=str(path), scope="project")

    def _add_thread(self, thread_id: str, *, is_subagent: bool) -> Thread:
        thread = self._threads[thread_id] = Thread(
            self._server,
            thread_id,
            self._kit,
            self._report,
            tool_calls=self._tool_calls,
            is_subagent=is_subagent,
        )
        return thread

    async def _ask_about_patch(self, approval: Approval, call_id: str) -> v1.Decision:
        await self._threads[self.native_ref].catch_up()  # The call is logged before its approval.
        return (await self._kit.ask(approval, call_id)).decision

    async def _resume_after(self, overflow: TurnFailed) -> None:
        """Codex ends a turn that overflows, and compacts only as its next turn begins."""
        async with self._stopping:
            may_resume, self._may_resume = self._may_resume, False
            with suppress(EngineError):
                if may_resume:
                    thread = self._threads[self.native_ref]
                    await thread.begin("turn/start", input=[], **permissions.for_turn(self._spec))
                    return
        self._kit.report([overflow])

    def _report(self, thread: Thread, reports: list[Report]) -> None:
        match reports:
            case [*earlier, TurnFailed(Code.CONTEXT_WINDOW_EXCEEDED) as overflow] if (
                self._may_resume and not thread.is_subagent
            ):
                reports = earlier
                self._resuming.spawn(self._resume_after(overflow))
        self._kit.report(
            [InSubagent(thread.id, each) for each in reports] if thread.is_subagent else reports
        )
        for report in reports:
            if isinstance(report, SubagentBegan):
                self._subagent(report.key).expect_turn()
                if thread.id in self._earlier_subagents:
                    self._earlier_subagents.add(report.key)
                else:
                    self._earlier_subagents.discard(report.key)
            elif isinstance(report, TurnBegan) and not thread.is_subagent:
                self._earlier_subagents = self._threads.keys() - {thread.id}

    def _subagent(self, thread_id: str) -> Thread:
        if thread_id not in self._threads:
            subagent = self._add_thread(thread_id, is_subagent=True)
            adoption = asyncio.create_task(self._adopt(subagent))
            self._adoptions.add(adoption)
            adoption.add_done_callback(self._adoptions.discard)
        return self._threads[thread_id]

    async def _adopt(self, subagent: Thread) -> None:
        try:
            found = await self._server.call("thread/read", threadId=subagent.id)
        except EngineError as error:
            self._report(subagent, [TurnFailed(error.code, str(error))])
        else:
            subagent.follow(found["thread"])
