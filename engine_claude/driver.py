"""Runs one open session on its own Claude Code process."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from uuid import uuid4

import psutil

from engine_claude import commands, launch, prompts, route, sandbox, user_settings
from engine_claude.callbacks import HOOKS, Callbacks
from engine_claude.control import ControlChannel
from engine_claude.model_calls import ModelCalls
from engine_claude.task_list import TaskList
from engine_claude.temporary_files import TemporaryFiles
from engine_claude.tool_server import ToolServer
from engine_claude.transcript import Transcript
from engine_claude.translate import Translator
from omniloop import v1
from omniloop.failures import Code
from omniloop.kit.descendants import Orphans
from omniloop.kit.driver import Conversation, EngineError, Kit, Prompt, SessionSpec, TurnOverError
from omniloop.kit.native import Json, translated
from omniloop.kit.reports import ToolOutput
from omniloop.kit.user_settings import settings_for

_OUTPUT_POLL_SECONDS = 0.25
_OWN_TURN_SECONDS = 3


@dataclass
class _TurnWork:
    """Tells what the open turn started from what earlier turns did, which a cancel must spare."""

    task_ids: set[str] = field(default_factory=set)
    earlier_orphans: set[psutil.Process] | None = None
    """These ran before the turn's first command. It is None while the turn has run no command."""


class ClaudeConversation(Conversation):
    """One open session. The engine calls `start` next, and `kill` if that fails."""

    def __init__(self, spec: SessionSpec, kit: Kit, temporary_files: TemporaryFiles) -> None:
        self.native_ref = spec.native_ref or str(uuid4())
        self._transcript = Transcript(spec.folder, self.native_ref)
        if spec.native_ref and not self._transcript.is_whole():
            raise self._transcript.lost()
        provider = route.configured(spec) if spec.route else route.fallback(spec.model)
        self.route = provider.selected
        self._kit = kit
        self._resumed = spec.native_ref is not None
        self._started = False
        self._commands: dict[str, Json] = {}
        self._translator = Translator()
        self._task_list = TaskList(spec.folder)
        self.relay_hooks = ModelCalls(spec, self._translator.subagent_key)
        self._followers: dict[str, asyncio.Task[None]] = {}
        self._own_turn_deadline: asyncio.TimerHandle | None = None
        self._turn_work = _TurnWork()
        self._temporary_files = temporary_files
        shell, scratch = None, temporary_files.scratch
        if spec.tool_sandbox:
            sandbox.grant_own_files(spec, spec.tool_sandbox, scratch)
            if spec.tool_sandbox.runner:
                shell = sandbox.Shell(spec.tool_sandbox, provider.secret_names)
        users, self._first_notices = settings_for(spec, partial(user_settings.read, spec.cwd))
        self._user_hooks = user_settings.UserHooks(users.hooks, spec.cwd)
        self._launch = launch.prepare(
            spec, provider, self.native_ref, scratch, shell, users.mcp_servers
        )
        self._control = ControlChannel(self._answer, self._on_message, self._on_lost)
        self._orphans = Orphans(self._control.child)
        self._tool_server = ToolServer(spec.tools, kit, self._translator.caller_of)
        self._callbacks = Callbacks(
            spec, kit, self._translator, self._transcript, self._before_command, shell
        )

    async def start(self) -> None:
        """Starts the process, and waits until it would take a prompt."""
        child = self._control.child
        await child.start(self._launch.command, env=self._launch.env, cwd=self._launch.cwd)
        users = self._user_hooks.callbacks
        hooks = {event: [*HOOKS.get(event, ()), *users.get(event, ())] for event in HOOKS | users}
        try:
            ready = await self._control.request("initialize", hooks=hooks, forwardSubagentText=True)
        except EngineError as error:
            if "No conversation found" in str(error):
                raise self._transcript.lost() from error
            raise
        if not child.running:
            raise EngineError(Code.ENGINE_CRASHED, child.describe_exit())
        if not (ready.get("hooks_applied") and ready.get("hook_on_failure_supported")):
            message = "This Claude Code does not run the hook that guards its tool calls."
            raise EngineError(Code.ENGINE_ERROR, message)
        # A list that came in a message meanwhile is the newer one.
        self._commands = self._commands or commands.by_name(ready["commands"])
        self._started = True

    @property
    def has_background_work(self) -> bool:
        return bool(self._translator.background_tasks)

    async def prompt(self, prompt: Prompt) -> None:
        if (self._resumed or self._translator.checkpoint) and not self._transcript.is_whole():
            self._kit.lost(Code.NATIVE_STATE_LOST, str(self._transcript.lost()))
        else:
            self._kit.report(self._first_notices)
            self._first_notices = []
            self._send(prompt)

    async def steer(self, prompt: Prompt) -> None:
        if not self._translator.in_turn:
            raise TurnOverError
        self._send(prompt)

    async def interrupt(self) -> None:
        work = self._turn_work
        await self._control.request("interrupt", cancel_queued=True)
        # Claude Code's interrupt spares background tasks, and commands that have left their parent.
        for task_id in work.task_ids & self._translator.background_tasks:
            with suppress(EngineError):  # It has just ended.
                await self._control.request("stop_task", task_id=task_id)
        if work.earlier_orphans is not None:
            await self._orphans.kill(spare=work.earlier_orphans)

    async def inspect(self) -> tuple[Sequence[v1.Command], Sequence[v1.ContextFile]]:
        # For the full detail, Claude Code would have the provider count the tokens.
        context = await self._control.request("get_context_usage", detail="summary")
        return commands.listing(self._commands, context), commands.context_files(context)

    async def close(self) -> None:
        for follower in self._followers.values():
            follower.cancel()
        await self._control.close()
        await asyncio.to_thread(self._temporary_files.remove)

    async def kill(self) -> None:
        await self._control.child.kill()
        await self.close()

    def _send(self, prompt: Prompt) -> None:
        uuid = str(uuid4())
        self._translator.expect(uuid)
        self._control.child.send(prompts.user_message(prompt, uuid, self._commands))

    async def _answer(self, request: Json) -> Json:
        match request["subtype"]:
            case "hook_callback" if request["callback_id"].startswith("user-"):
                return await self._user_hooks.run(request["callback_id"], request["input"])
            case "hook_callback":
                return await self._callbacks.run_hook(request)
            case "can_use_tool":
                return await self._callbacks.can_use_tool(request)
            case "mcp_message":
                return await self._tool_server.answer(request)
        raise EngineError(Code.ENGINE_ERROR, f"omniloop does not answer {request['subtype']}.")

    def _on_message(self, message: Json) -> None:
        if message.get("type") == "system":
            self._on_system_message(message)
        self._kit.report(translated(self._translator, message))
        if message.get("type") != "stream_event":
            self._kit.report(self._task_list.after(message))
            self._follow_turn()

    def _on_system_message(self, message: Json) -> None:
        match message:
            case {"subtype": "commands_changed", "commands": list(listed)}:
                self._commands = commands.by_name(listed)
            case {"subtype": "task_started", "task_id": str(task_id), "tool_use_id": str(call_id)}:
                self._turn_work.task_ids.add(task_id)
                if message.get("task_type") == "local_bash" and not message.get("is_backgrounded"):
                    follow = self._follow_output(task_id, call_id)
                    self._followers[task_id] = asyncio.create_task(follow)
            case {"subtype": "task_notification", "task_id": str(task_id)}:
                if follower := self._followers.pop(task_id, None):
                    follower.cancel()
                if message.get("status") != "completed":  # Then no hook has billed it.
                    replies = self._transcript.subagent_replies(task_id)
                    self._kit.report(self._translator.bill_subagent(task_id, replies))

    def _follow_turn(self) -> None:
        """Forgets an ended turn's work, and limits the wait for a turn that Claude Code owes."""
        if not self._translator.in_turn or self._translator.awaits_own_turn:
            self._turn_work = _TurnWork()
        if self._translator.awaits_own_turn:
            if self._own_turn_deadline is None:
                loop = asyncio.get_running_loop()
                self._own_turn_deadline = loop.call_later(_OWN_TURN_SECONDS, self._stop_waiting)
        elif self._own_turn_deadline:
            self._own_turn_deadline.cancel()
            self._own_turn_deadline = None

    def _stop_waiting(self) -> None:
        self._own_turn_deadline = None
        if self._translator.awaits_own_turn:
            self._kit.report(self._translator.stop_waiting())

    async def _before_command(self) -> None:
        """Only a turn that runs a command pays for listing the processes."""
        work = self._turn_work
        if work.earlier_orphans is None:
            running = await self._orphans.running()
            if work.earlier_orphans is None:  # A parallel command may have listed them first.
                work.earlier_orphans = running

    def _on_lost(self, code: Code, message: str) -> None:
        if self._started:  # Until then, `start` raises.
            self._kit.lost(code, message)

    async def _follow_output(self, task_id: str, call_id: str) -> None:
        """Claude Code streams no output, but gives the tail of a command that has run a while."""
        seen = 0
        with suppress(EngineError):
            while task_id not in self._translator.background_tasks:
                tail = await self._control.request("get_task_output", task_id=task_id)
                if (new := tail["total_bytes"] - seen) > 0:
                    seen += new
                    text = tail["output"].encode(errors="replace")[-new:].decode(errors="replace")
                    self._kit.report([ToolOutput(call_id, text)])
                await asyncio.sleep(_OUTPUT_POLL_SECONDS)
