"""Records the real Codex for test_translate.py: `python -m tests.engine_codex.record`.

A recording is what one thread's translator was given: notifications, rollout records and drafts.
"""

import asyncio
import json
import tempfile
from pathlib import Path
from unittest import mock

from engine_codex.engine import CodexEngine
from engine_codex.translate import Translator
from omniloop.kit.reports import TextDelta, ToolOutput
from omniloop.testing import (
    Cut,
    EditFile,
    Fail,
    Gate,
    Reasoning,
    Reply,
    Shell,
    Text,
    Tokens,
    ToolCall,
    WriteFile,
)
from omniloop.vocabulary import Sandbox
from tests.driver_harness import driving

RECORDINGS = Path(__file__).with_name("recordings")
WORKSPACE = "/scratch/workspace"

_PLAN = [{"step": "Write", "status": "completed"}, {"step": "Check", "status": "in_progress"}]
_TOOLS = [
    Reply(
        Reasoning(["Let me ", "see."]),
        Text(["Wri", "ting."]),
        WriteFile("notes", 'old "é"\n'),
        usage=Tokens(input=10, output=5, cache_read=7, reasoning=2),
    ),
    Reply("Editing.", EditFile("notes", 'old "é"', "new")),
    Shell("sleep 0.5; echo live; sleep 0.2; exit 3"),
    "Done.",
]
_REFUSED = [
    Reply(Shell("touch /outside"), ToolCall("nonesuch", {}), ToolCall("exec_command", "{not json")),
    EditFile("absent", "old", "new"),
    ToolCall("update_plan", {"plan": _PLAN}),
    "Done.",
]
_SERVER = 'await tools.exec_command({cmd: "sleep 60", yield_time_ms: 250})'

# Name: the model's name, its replies, and the report at which to cancel.
SCENARIOS = {
    "tools-shell": ("scripted", _TOOLS, None),
    "tools-patch": ("gpt-5.5", _TOOLS, None),
    "tools-script": ("gpt-6.1-sol", _TOOLS, None),
    "refused": ("gpt-5.5", _REFUSED, None),
    "background": ("gpt-6.1-sol", [ToolCall("exec", _SERVER), "It runs."], None),
    "retry": ("scripted", [Reply("Void", Cut()), "Whole."], None),
    "failure": ("scripted", [Fail(429, "Slow down")], None),
    "max-tokens": ("scripted", [Reply("Cut sh", finish="max_tokens")], None),
    "cancel-text": ("scripted", [Reply("Half", Gate())], TextDelta),
    "cancel-tool": ("scripted", [Shell("sleep 0.5; echo live; sleep 60")], ToolOutput),
}


def load(name):
    return [json.loads(line) for line in (RECORDINGS / f"{name}.jsonl").read_text().splitlines()]


async def _record(codex, name, model, replies, cancel_at):
    codex.model.on(name, *replies)
    route = codex.route(max_retries=1)
    session = await codex.open(model=model, route=route, sandbox=Sandbox.WORKSPACE_WRITE)
    with mock.patch.object(
        Translator, "__call__", autospec=True, side_effect=Translator.__call__
    ) as translate:
        await session.begin(name)
        if cancel_at:
            await session.until(cancel_at)
            await session.conversation.interrupt()
        await session.end()
    await session.conversation.close()
    (codex.cwd / "notes").unlink(missing_ok=True)
    lines = "".join(json.dumps(call.args[1]) + "\n" for call in translate.call_args_list)
    (RECORDINGS / f"{name}.jsonl").write_text(lines.replace(str(codex.folder), "/scratch"))


async def _main():
    RECORDINGS.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        async with driving(CodexEngine, Path(folder).resolve(), "openai-responses") as codex:
            for name, scenario in SCENARIOS.items():
                await _record(codex, name, *scenario)


if __name__ == "__main__":
    asyncio.run(_main())
