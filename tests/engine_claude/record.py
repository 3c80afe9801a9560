"""Records Claude Code for test_translate.py: `python -m tests.engine_claude.record [NAME...]`.

Each line is a call of the translator: the method's name, and then its arguments.
"""

import asyncio
import json
import re
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

from engine_claude.translate import Translator
from omniloop.kit.driver import Prompt
from omniloop.kit.reports import Notice, TextDelta, ToolResult, TurnDone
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
from omniloop.vocabulary import Sandbox
from tests.driver_harness import PNG
from tests.engine_claude.harness import agent, background_shell, driving_claude

RECORDINGS = Path(__file__).with_name("recordings")

# Name: the model's replies to one prompt.
_PLAIN = {
    "cut-for-good": [Reply("Half", Cut())],
    "overloaded": [Reply("Void", Fail(529, "Busy")), "Whole"],
    "rate-limit": [Fail(429, "Slow down")],
    "wrong-key": [Fail(401, "No such key")],
    "max-tokens": [Reply("Cut sh", finish="max_tokens")],
}


def load(name):
    return [json.loads(line) for line in (RECORDINGS / f"{name}.jsonl").read_text().splitlines()]


async def _tools(claude, session):
    notes, dot = "notes", "dot.png"
    (claude.cwd / dot).write_bytes(PNG)
    first = Reply(
        Reasoning(["Let me ", "see."]),
        Text(["Wri", "ting."]),
        WriteFile(notes, "old é\n"),
        usage=Tokens(input=10, output=5, cache_read=7, cache_write=3),
    )
    both = Reply(Shell("echo one; exit 3"), ReadFile(dot))
    claude.model.on("Go", first, EditFile(notes, "old é", "new"), both, ToolCall("No", {}), "Done")
    await session.turn("Go")


async def _error_event(claude, session):
    claude.model.on("Go", Reply("Half", Fail(500, "Broken")))
    session = await claude.open(route=claude.route(max_retries=0))
    await session.turn("Go")


async def _cancel(claude, session):
    claude.model.on("Go", Reply("So far", Gate()))
    await session.begin("Go")
    await session.until(TextDelta)
    await session.conversation.steer(Prompt("Never read"))
    await session.conversation.interrupt()
    await session.end()


async def _late_steer(claude, session):
    gate = Gate()
    claude.model.on("Go", Reply("First", gate))
    claude.model.on("And more", "Second")
    await session.begin("Go")
    await session.until(TextDelta)
    await session.conversation.steer(Prompt("And more"))
    gate.open()
    await session.end()


async def _subagents(claude, session):
    claude.model.on("Go", agent("Child task"), "Done")
    steps = (Reply(agent("Inner task"), usage=Tokens(7, 3)), Reply("Child", usage=Tokens(11, 5)))
    claude.model.on("Child task", *steps)
    claude.model.on("Inner task", Reply(Shell("true"), usage=Tokens(2, 9)), Fail(500, "Broken"))
    await session.turn("Go")


async def _background(claude, session):
    gate = Gate()
    claude.model.on("Go", agent("Child task", background=True), "Launched", "Heard")
    claude.model.on("Child task", Reply(gate, "Child", usage=Tokens(7, 3)))
    await session.turn("Go")
    gate.open()
    await session.until(TurnDone, 2)


async def _news_in_last_reply(claude, session):
    gate, child_gate = Gate(), Gate()
    claude.model.on("Go", agent("Child task", background=True), Reply("Launched", gate), "Heard")
    claude.model.on("Child task", Reply(child_gate, "Child"))
    await session.begin("Go")
    await session.until(TextDelta)
    child_gate.open()
    await session.until(Notice)
    gate.open()
    await session.until(TurnDone, 2)


async def _subagent_wakes(claude, session):
    gate = Gate()
    command = background_shell("until [ -e stop ]; do sleep 0.1; done")
    claude.model.on("Go", agent("Child task", background=True), "Launched", "Heard")
    claude.model.on("Child task", command, Reply(gate, "Child"), Reply("Awake", usage=Tokens(7, 3)))
    await session.turn("Go")
    await gate.wait_reached_async()
    (claude.cwd / "stop").touch()
    await session.until(Notice)
    gate.open()
    await session.until(TurnDone, 3)


async def _compact(claude, session):
    claude.model.on("Go", "<summary>The gist</summary>")
    await session.turn("Go")
    await session.turn("/usage")
    await session.turn("/compact")


def _plain(replies):
    async def play(claude, session):
        claude.model.on("Go", *replies)
        await session.turn("Go")

    return play


def _cut(part, seen):
    async def play(claude, session):
        gate = Gate()
        claude.model.on("Go", Reply(part, gate, Cut()), "Whole")
        await session.begin("Go")
        await session.until(seen)
        gate.open()
        await session.end()

    return play


SCENARIOS = {
    **{name: _plain(replies) for name, replies in _PLAIN.items()},
    "cut": _cut("Void", TextDelta),
    "cut-after-call": _cut(Shell("echo ran"), ToolResult),
    "tools": _tools,
    "error-event": _error_event,
    "cancel": _cancel,
    "late-steer": _late_steer,
    "subagents": _subagents,
    "background": _background,
    "news-in-last-reply": _news_in_last_reply,
    "subagent-wakes": _subagent_wakes,
    "compact": _compact,
}


async def _record(name, folder):
    calls = []

    def tap(method):
        real = getattr(Translator, method)

        def tapped(translator, *arguments):
            calls.append(json.dumps([method, *arguments], separators=(",", ":")) + "\n")
            return real(translator, *arguments)

        return mock.patch.object(Translator, method, tapped)

    with ExitStack() as taps:
        for method in ("__call__", "expect", "bill_subagent"):
            taps.enter_context(tap(method))
        async with driving_claude(folder) as claude:
            route = claude.route(max_retries=1)
            session = await claude.open(route=route, sandbox=Sandbox.WORKSPACE_WRITE)
            await SCENARIOS[name](claude, session)
    text = re.sub(r'/tmp/omniloop-[^"\\ ]+', "/scratch/tmp", "".join(calls))
    (RECORDINGS / f"{name}.jsonl").write_text(text.replace(str(folder), "/scratch"))


if __name__ == "__main__":
    for scenario in sys.argv[1:] or SCENARIOS:
        with tempfile.TemporaryDirectory() as scratch:
            asyncio.run(_record(scenario, Path(scratch).resolve()))
