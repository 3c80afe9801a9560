"""Records the real dsh for test_translate.py: `python -m tests.engine_inprocess.record`."""

import asyncio
import json
import tempfile
from pathlib import Path

from engine_inprocess.engine import DshEngine
from omniloop.kit.reports import TextDelta, ToolOutput, TurnDone
from omniloop.testing import (
    Cut,
    EditFile,
    Fail,
    Gate,
    ReadFile,
    Reasoning,
    Reply,
    Shell,
    Text,
    Tokens,
    ToolCall,
    WriteFile,
)
from omniloop.vocabulary import Api, Sandbox
from tests.driver_harness import PNG, driving

RECORDINGS = Path(__file__).with_name("recordings")

_TODOS = [{"content": "Look", "status": "completed"}, {"content": "Leap", "status": "pending"}]
_TOOLS = [
    Reply(
        Reasoning(["Let me ", "see."]),
        Text(["Wri", "ting."]),
        WriteFile("notes", "old\n"),
        usage=Tokens(input=10, output=5, cache_read=7),
    ),
    EditFile("notes", "old", "new"),
    Reply(Shell("echo one; sleep 0.5; echo two; exit 3"), ReadFile("missing")),
    ToolCall("read_image", {"file_path": "dot.png"}),
    ToolCall("todo_write", {"todos": _TODOS}),
    "Done",
]
# Name: the model's replies, and the report at which to cancel.
_PLAIN_TURNS = {
    "tools": (_TOOLS, None),
    "retry": ([Reply("Void", Shell("true"), Cut()), "Whole"], None),
    "failure": ([Fail(429, "Slow down")], None),
    "max-tokens": ([Reply("Cut sh", Shell("true"), finish="max_tokens")], None),
    "cancel-text": ([Reply("So far", Gate())], TextDelta),
    "cancel-tool": ([Shell("echo started; sleep 600")], ToolOutput),
}
SCENARIOS = (*_PLAIN_TURNS, "subagent", "compact")


def load(name):
    return [json.loads(line) for line in (RECORDINGS / f"{name}.jsonl").read_text().splitlines()]


async def _plain_turn(dsh, session, name):
    replies, cancel_at = _PLAIN_TURNS[name]
    dsh.model.on(f"@{name}", *replies)
    await session.begin(f"@{name}")
    if cancel_at:
        await session.until(cancel_at)
        await session.conversation.interrupt()
    await session.end()


async def _subagent(dsh, session, _):
    gate = Gate()
    dsh.model.on("@task", Reply("Child's ", gate, "answer", usage=Tokens(input=3, output=4)))
    task = {"description": "Help out", "prompt": "@task"}
    dsh.model.on("@subagent", ToolCall("subagent", task), "Sent", "Heard")
    await session.turn("@subagent")
    gate.open()
    await session.until(TurnDone, 2)


async def _compact(dsh, session, _):
    dsh.model.on("@compact", Reply("Short", usage=Tokens(input=50, output=2)))
    await session.turn("@compact " * 200)
    await session.turn("/compact")


async def _record(dsh, name):
    session = await dsh.open(route=dsh.route(max_retries=1))
    translator, lines = session.conversation._translator, []
    translate = translator.translate

    def tapped(message):
        line = json.dumps(message, separators=(",", ":"))
        lines.append(line.replace(str(dsh.folder), "/scratch") + "\n")
        return translate(message)

    translator.translate = tapped
    await {"subagent": _subagent, "compact": _compact}.get(name, _plain_turn)(dsh, session, name)
    (RECORDINGS / f"{name}.jsonl").write_text("".join(lines))


async def _record_all(folder):
    api, sandbox = Api.ANTHROPIC_MESSAGES, Sandbox.WORKSPACE_WRITE
    async with driving(DshEngine, folder, api, sandbox=sandbox) as dsh:
        (dsh.cwd / "dot.png").write_bytes(PNG)
        for name in SCENARIOS:
            await _record(dsh, name)


if __name__ == "__main__":
    RECORDINGS.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(_record_all(Path(scratch).resolve()))
