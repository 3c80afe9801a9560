"""One open session: a Claude Code process, and the SDK client that controls it."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from uuid import uuid4

from claude_agent_sdk import ClaudeSDKClient

from engine_claude import commands, launch, route
from engine_claude.callbacks import Callbacks
from engine_claude.footprint import Footprint
from engine_claude.leftovers import Leftovers
from engine_claude.tool_server import ToolServer
from engine_claude.transcript import Transcript
from engine_claude.translate import Translator
from engine_claude.transport import ChildTransport
from omniloop import v1
from omniloop.failures import Code
from omniloop.kit.driver import Conversation, EngineError, Kit, Prompt, SessionSpec, TurnOverError
from omniloop.kit.native import Json, translated
from omniloop.kit.reports import ToolOutput

_OUTPUT_POLL_SECONDS = 0.25
_OWN_TURN_SECONDS = 3


class ClaudeConversation(Conversation):
    """Call `start` next, and `kill` if that fails."""

    def __init__(self, spec: SessionSpec, kit: Kit, footprint: Footprint) -> None:
        self.native_ref = spec.native_ref or str(uuid4())
        self._transcript = Transcript(spec.folder, self.native_ref)
        if spec.native_ref and not self._transcript.is_whole():
            raise self._transcript.lost()
        provider = (
            route.configured(spec.route, spec.model) if spec.route else route.fallback(spec.model)
        )
        self.route = provider.selected
        self._kit = kit
        self._resumed = spec.native_ref is not None
        self._started = False
        self._early_loss: EngineError | None = None
        self._translator = Translator()
        self._followers: dict[str, asyncio.Task[None]] = {}
        self._own_turn_deadline: asyncio.TimerHandle | None = None
        self._footprint = footprint
        self._tool_server = ToolServer(spec.tools, kit, self._write, self._translator.caller_of)
        self._transport = ChildTransport(
            launch.prepare(spec, provider, self.native_ref, footprint.scratch),
            self._on_message,
            self._on_lost,
            self._tool_server.takes,
        )
        self._leftovers = Leftovers(self._transport.child)
        callbacks = Callbacks(spec, kit, self._translator, self._transcript, self._before_command)
        self._client = ClaudeSDKClient(callbacks.options(), self._transport)

    async def start(self) -> None:
        """Spawns the process, and waits until it would take a prompt."""
        try:
            await self._client.connect()
        except Exception as error:  # the SDK raises bare ones
            if "No conversation found" in str(self._early_loss or error):
                raise self._transcript.lost() from error
            raise self._early_loss or EngineError(Code.ENGINE_ERROR, str(error)) from error
        if self._early_loss:
            raise self._early_loss
        self._started = True

    @property
    def has_background_work(self) -> bool:
        return bool(self._translator.background_tasks)

    async def prompt(self, prompt: Prompt) -> None:
        if (self._resumed or self._translator.checkpoint) and not self._transcript.is_whole():
            self._kit.lost(Code.NATIVE_STATE_LOST, str(self._transcript.lost()))
        else:
            await self._send(prompt)

    async def steer(self, prompt: Prompt) -> None:
        if not self._translator.in_turn:
            raise TurnOverError
        await self._send(prompt)

    async def interrupt(self) -> None:
        leftovers = self._leftovers
        await self._transport.request("interrupt", cancel_queued=True)
        for task_id in leftovers.tasks & self._translator.background_tasks:
            with suppress(EngineError):  # it has just ended
                await self._transport.request("stop_task", task_id=task_id)
        await asyncio.to_thread(leftovers.kill_orphans)

    async def inspect(self) -> tuple[Sequence[v1.Command], Sequence[v1.ContextFile]]:
        # In full detail, it would have the provider count the tokens.
        context = await self._transport.request("get_context_usage", detail="summary")
        server_info = await self._client.get_server_info()
        assert server_info is not None
        return commands.commands(server_info, context), commands.context_files(context)

    async def close(self) -> None:
        for follower in self._followers.values():
            follower.cancel()
        await self._tool_server.close()
        await self._client.disconnect()
        await asyncio.to_thread(self._footprint.clear)

    async def kill(self) -> None:
        await self._transport.child.kill()
        await self.close()

    async def _send(self, prompt: Prompt) -> None:
        uuid = str(uuid4())

        async def messages() -> AsyncIterator[Json]:
            body = {"role": "user", "content": _content(prompt)}
            yield {"type": "user", "uuid": uuid, "message": body, "parent_tool_use_id": None}

        self._translator.expect(uuid)
        await self._client.query(messages())

    def _write(self, message: Json) -> None:
        self._transport.child.send(message)

    def _on_message(self, message: Json) -> None:
        if message.get("type") == "system":
            self._track_tasks(message)
        self._kit.report(translated(self._translator, message))
        if message.get("type") != "stream_event":
            self._mind_turn()

    def _mind_turn(self) -> None:
        if not self._translator.in_turn or self._translator.awaits_own_turn:
            self._leftovers = Leftovers(self._transport.child)
        if self._translator.awaits_own_turn:
            if self._own_turn_deadline is None:
                loop = asyncio.get_running_loop()
                self._own_turn_deadline = loop.call_later(_OWN_TURN_SECONDS, self._give_up)
        elif self._own_turn_deadline:
            self._own_turn_deadline.cancel()
            self._own_turn_deadline = None

    def _give_up(self) -> None:
        self._own_turn_deadline = None
        if self._translator.awaits_own_turn:
            self._kit.report(self._translator.stop_waiting())

    def _before_command(self) -> None:
        self._leftovers.before_command()

    def _on_lost(self, code: Code, message: str) -> None:
        if self._started:
            self._kit.lost(code, message)
        else:
            self._early_loss = EngineError(code, message)

    def _track_tasks(self, message: Json) -> None:
        match message:
            case {"subtype": "task_started", "task_id": str(task_id), "tool_use_id": str(call_id)}:
                self._leftovers.tasks.add(task_id)
                if message.get("task_type") == "local_bash" and not message.get("is_backgrounded"):
                    follow = self._follow_output(task_id, call_id)
                    self._followers[task_id] = asyncio.create_task(follow)
            case {"subtype": "task_notification", "task_id": str(task_id)}:
                if follower := self._followers.pop(task_id, None):
                    follower.cancel()
                if message.get("status") != "completed":  # then no hook has billed it
                    replies = self._transcript.subagent_replies(task_id)
                    self._kit.report(self._translator.bill_subagent(task_id, replies))

    async def _follow_output(self, task_id: str, call_id: str) -> None:
        """Claude Code streams no output, but gives the tail of a command that has run a while."""
        seen = 0
        with suppress(EngineError):
            while task_id not in self._translator.background_tasks:
                tail = await self._transport.request("get_task_output", task_id=task_id)
                if (new := tail["total_bytes"] - seen) > 0:
                    seen += new
                    text = tail["output"].encode(errors="replace")[-new:].decode(errors="replace")
                    self._kit.report([ToolOutput(call_id, text)])
                await asyncio.sleep(_OUTPUT_POLL_SECONDS)


def _content(prompt: Prompt) -> list[Json]:
    """The text comes last. Only there does Claude Code look for a command or a mention."""
    blocks: list[Json] = [{"type": "text", "text": prompt.context}] if prompt.context else []
    for image in prompt.images:
        source = {"type": "base64", "media_type": image.media_type, "data": image.base64}
        blocks.append({"type": "image", "source": source})
    text = prompt.text.lstrip() if prompt.command else prompt.text
    return [*blocks, {"type": "text", "text": text}] if text else blocks
