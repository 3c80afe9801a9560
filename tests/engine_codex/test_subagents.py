"""Codex has two sets of subagent tools. Which one a thread gets depends on its model's name."""

import json

import pytest

from omniloop.kit.reports import Billed, ReplyDone, SubagentBegan, TextDone, TurnDone
from omniloop.testing import Gate, Reply, Shell, ToolCall
from omniloop.vocabulary import Sandbox
from tests.driver_harness import in_subagents, of

OLDER, NEWER = "scripted", "gpt-6.1-sol"


def script(codex, phrase, parent, subagent):
    """Serves `parent` step by step. A subagent may inherit the phrase, so a header tells it."""

    def reply(request):
        if request.headers.get("x-openai-subagent"):
            return subagent(request)
        step = parent[request.step]
        return step(request) if callable(step) else step

    codex.model.on(phrase, reply)


def running(command):
    def reply(request):
        has_run = any(command in call for m in request.messages for call in m.tool_calls)
        return "Helped." if has_run else Shell(command)

    return reply


def spawn(model, task, **arguments):
    name = {"task_name": "helper"} if model == NEWER else {}
    return ToolCall("spawn_agent", {"message": task, **name, **arguments})


def agent_id(request):
    return json.loads(request.tool_results[0])["agent_id"]


async def subagent_end(session):
    await session.wait_for(lambda: of(TurnDone, in_subagents(session.reports)))
    return of(TurnDone, in_subagents(session.reports))[0]


@pytest.mark.parametrize(("model", "arguments"), [(OLDER, {"fork_context": True}), (NEWER, {})])
async def test_a_subagent_reports_its_own_work_and_not_the_history_it_inherits(
    codex, model, arguments
):
    steps = [Shell("true"), spawn(model, "Make a file", **arguments), "Started."]
    script(codex, "delegate", steps, running("touch made"))
    session = await codex.open(model=model, sandbox=Sandbox.WORKSPACE_WRITE)

    await session.turn("delegate")
    await subagent_end(session)

    [began] = of(SubagentBegan, session.reports)
    assert began.prompt == "Make a file"
    its_own = in_subagents(session.reports)
    assert [text.text for text in of(TextDone, its_own)] == ["Helped."]
    assert len(of(Billed, its_own)) == 2
    assert {reply.model for reply in of(ReplyDone, its_own)} == {model}
    assert (codex.cwd / "made").exists()

    await session.conversation.close()
    await codex.engine.delete(session.conversation.native_ref)
    assert not list(codex.folder.rglob("rollout-*"))


@pytest.mark.parametrize("model", [OLDER, NEWER])
async def test_an_old_subagent_works_under_the_sessions_present_permissions(codex, model):
    if model == OLDER:
        wake = [lambda request: ToolCall("resume_agent", {"id": agent_id(request)})]
        task = [
            *wake,
            lambda r: ToolCall("send_input", {"target": agent_id(r), "message": "task it"}),
        ]
    else:
        wake = [ToolCall("send_message", {"target": "helper", "message": "A note"})]
        task = [ToolCall("followup_task", {"target": "helper", "message": "task it"})]
    script(codex, "delegate", [spawn(model, "delegate"), "Started."], lambda request: "Ready.")
    session = await codex.open(model=model, sandbox=Sandbox.DANGER_FULL_ACCESS)
    await session.turn("delegate")
    await subagent_end(session)
    session = await codex.reopen(session)
    script(codex, "wake it", [*wake, "Woken."], None)
    await session.turn("wake it")

    session = await codex.reopen(session, sandbox=Sandbox.READ_ONLY)
    for phrase in ("delegate", "task it"):
        script(codex, phrase, [*task, "Sent."], running("touch made || echo refused"))
    await session.turn("task it")

    assert (await subagent_end(session)).outcome == "completed"
    assert any("refused" in text for r in codex.model.requests for text in r.tool_results)
    assert not (codex.cwd / "made").exists()


async def test_an_interrupt_spares_the_subagent_of_an_earlier_turn(codex):
    gate = Gate()
    script(codex, "delegate", [spawn(OLDER, "delegate"), "Sent."], lambda _: Reply(gate, "Late."))
    codex.model.on("hang", Reply(Gate()))
    session = await codex.open()
    await session.turn("delegate")
    await session.begin("hang")

    await session.conversation.interrupt()
    gate.open()

    assert (await subagent_end(session)).outcome == "completed"


async def test_an_interrupt_reaches_a_subagent_that_has_not_yet_begun(codex):
    script(codex, "delegate", [spawn(OLDER, "delegate"), Reply(Gate())], lambda _: Reply(Gate()))
    session = await codex.open()
    await session.begin("delegate")
    await session.until(SubagentBegan)

    await session.conversation.interrupt()

    assert (await subagent_end(session)).outcome == "cancelled"
    assert not session.conversation.has_background_work
