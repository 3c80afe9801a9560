"""Records the real Pi's events for test_translate.py: `python -m tests.engine_pi.record`."""

import asyncio
import json
import tempfile
from pathlib import Path

from omniloop.kit.reports import TextDelta, ToolOutput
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
from tests.driver_harness import PNG, write
from tests.engine_pi.harness import driving_pi, tap

RECORDINGS = Path(__file__).with_name("recordings")

_TOOLS = [
    Reply(
        Reasoning(["Let me ", "see."]),
        Text(["Wri", "ting."]),
        WriteFile("notes", "old\n"),
        usage=Tokens(input=10, output=5, cache_read=7),
    ),
    EditFile("notes", "old", "new"),
    Reply(Shell("echo one; sleep 0.5; echo two; exit 3"), ReadFile("dot.png")),
    ToolCall("nonesuch", {}),
    "Done",
]

# Name: the API, the model's replies, and the report at which to cancel.
SCENARIOS = {
    "tools-anthropic": (Api.ANTHROPIC_MESSAGES, _TOOLS, None),
    "tools-completions": (Api.OPENAI_COMPLETIONS, _TOOLS, None),
    "retry": (Api.ANTHROPIC_MESSAGES, [Reply("Void", Shell("true"), Cut()), "Whole"], None),
    "failure": (Api.OPENAI_RESPONSES, [Fail(429, "Slow down"), Reply("Half", Cut())], None),
    "overflow": (
        Api.ANTHROPIC_MESSAGES,
        [
            Shell("echo one"),
            Shell("echo two"),
            Fail(400, "prompt is too long: 213462 tokens > 200000 maximum"),
        ],
        None,
    ),
    "max-tokens": (
        Api.OPENAI_COMPLETIONS,
        [Reply("Cut sh", usage=Tokens(input=1, output=1000), finish="max_tokens")],
        None,
    ),
    "cancel-text": (Api.OPENAI_COMPLETIONS, [Reply("So far", Gate())], TextDelta),
    "cancel-tool": (Api.OPENAI_COMPLETIONS, [Shell("echo started; sleep 600")], ToolOutput),
}


def load(name):
    return [json.loads(line) for line in (RECORDINGS / f"{name}.jsonl").read_text().splitlines()]


async def _record(pi, name):
    api, replies, cancel_at = SCENARIOS[name]
    pi.model.on(name, *replies)
    (pi.cwd / "notes").unlink(missing_ok=True)
    route = pi.route(api, max_retries=1, max_output_tokens=1000)
    session = await pi.open(route=route, sandbox=Sandbox.WORKSPACE_WRITE)
    events = tap(session)
    await session.begin(name)
    if cancel_at:
        await session.until(cancel_at)
        await session.conversation.interrupt()
    await session.end()
    lines = "".join(json.dumps(event, separators=(",", ":")) + "\n" for event in events)
    (RECORDINGS / f"{name}.jsonl").write_text(lines.replace(str(pi.folder), "/scratch"))


async def _record_all(folder):
    async with driving_pi(folder) as pi:
        (pi.cwd / "dot.png").write_bytes(PNG)
        write(pi.agent_dir / "settings.json", json.dumps({"compaction": {"keepRecentTokens": 1}}))
        pi.model.on("concise checkpoint", "The gist")
        pi.model.on("The gist", "After compaction")
        for name in SCENARIOS:
            await _record(pi, name)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(_record_all(Path(scratch).resolve()))
