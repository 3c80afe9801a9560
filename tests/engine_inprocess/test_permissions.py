"""Where dsh's own confinement is not what omniloop promises."""

import json

import pytest

from omniloop import v1
from omniloop.kit.reports import SubagentBegan, TurnDone
from omniloop.testing import Shell, ToolCall, WriteFile
from omniloop.vocabulary import Sandbox
from tests.driver_harness import in_subagents, of

pytestmark = [pytest.mark.asyncio(loop_scope="module"), pytest.mark.xdist_group("dsh")]


async def test_file_tools_stay_out_of_tmp_and_of_links_to_it(dsh):
    (dsh.cwd / "link").symlink_to(dsh.cwd.parent)
    paths = (dsh.cwd / "..inside", dsh.cwd.parent / "outside", dsh.cwd / "link/linked")
    dsh.model.on("@three", *(WriteFile(path, "x") for path in paths), "tried")
    session = await dsh.open()
    await session.turn("@three")
    assert [result.is_error for result in session.results] == [False, True, True]
    assert [path.exists() for path in paths] == [True, False, False]
    assert not session.asked


async def test_the_grant_does_not_follow_an_agent_to_another_folder(dsh):
    elsewhere = dsh.cwd.with_name("elsewhere")
    elsewhere.mkdir()
    writes = (WriteFile("by-tool", "x"), Shell(f"touch {elsewhere}/by-shell"), "tried")
    child = dsh.model.on("@abroad", *writes)
    task = {"description": "d", "prompt": "@abroad", "cwd": str(elsewhere)}
    move = ToolCall("working_directory", {"cd": str(elsewhere)})
    dsh.model.on("@move", ToolCall("subagent", task), move, *writes)
    session = await dsh.open()
    await session.turn("@move")
    await child.wait_for_requests_async(3)
    assert not session.results[1].is_error
    assert str(elsewhere / "by-tool") in session.results[2].content[0]
    assert str(elsewhere / "by-tool") in child.requests[1].tool_results[0]
    assert not list(elsewhere.iterdir())


async def test_one_answer_may_mix_choices_and_free_text(dsh):
    question = {"id": "q", "question": "Which?", "options": [{"label": "A"}], "multi_select": True}
    dsh.model.on("@ask", ToolCall("ask_user_question", {"questions": [question]}), "thanks")
    session = await dsh.open(ask=True)
    session.response = v1.InteractionResponse(answers={"answers": [{"values": ["A", "or Z"]}]})
    await session.turn("@ask")
    answers = json.loads(session.results[0].content[0])["answers"]
    assert answers == [{"id": "q", "selected": ["A"], "custom": "or Z"}]


async def test_a_resumed_subagent_has_the_narrowed_mode(dsh):
    dsh.model.on("@delegate", ToolCall("subagent", {"description": "d", "prompt": "p"}), "sent")
    session = await dsh.open()
    await session.turn("@delegate")
    child = (await session.until(SubagentBegan)).key
    await session.wait_for(lambda: of(TurnDone, in_subagents(session.reports)))

    session = await dsh.reopen(session, sandbox=Sandbox.READ_ONLY)
    follow_up = ToolCall("send_message", {"agent_id": child, "message": "@write"})
    dsh.model.on("@follow-up", follow_up, "sent")
    write = dsh.model.on("@write", WriteFile(dsh.cwd / "late", "x"), "tried")
    await session.turn("@follow-up")
    await write.wait_for_requests_async(2)
    assert "The session is read-only" in write.requests[1].tool_results[-1]
    assert not (dsh.cwd / "late").exists()
