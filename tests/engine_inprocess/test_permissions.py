"""Where dsh's own confinement is not what omniloop promises."""

import json

import pytest

from engine_inprocess.engine import DshEngine
from omniloop import v1
from omniloop.failures import Code
from omniloop.install import programs
from omniloop.kit.driver import EngineError
from omniloop.kit.reports import ToolResult, TurnDone
from omniloop.testing import Shell, ToolCall, WriteFile
from omniloop.vocabulary import Sandbox
from tests.engine_inprocess.harness import new_spec, of_type

pytestmark = pytest.mark.asyncio(loop_scope="module")

CAP_SYS_ADMIN = 1 << 21


async def test_file_tools_stay_out_of_tmp_and_of_links_to_it(scripted, open_session, cwd):
    (cwd / "link").symlink_to(cwd.parent)
    paths = (cwd / "..inside", cwd.parent / "outside", cwd / "link/linked")
    scripted.on("write three", *(WriteFile(path, "x") for path in paths), "tried")
    session = await open_session()
    results = of_type(await session.turn("write three"), ToolResult)
    assert [result.is_error for result in results] == [False, True, True]
    assert [path.exists() for path in paths] == [True, False, False]
    assert not session.asked


async def test_a_confined_shell_cannot_change_its_mounts_even_as_root(scripted, open_session):
    scripted.on("powers", Shell("awk '/CapEff/ {print $2}' /proc/self/status"), "seen")
    (result,) = of_type(await (await open_session()).turn("powers"), ToolResult)
    assert not int(result.content[0], 16) & CAP_SYS_ADMIN


async def test_a_write_asks_at_once_and_an_approval_covers_one_call(scripted, open_session, cwd):
    session = await open_session(sandbox=Sandbox.READ_ONLY, ask=True)
    scripted.on("may I", WriteFile(cwd / "a", "x"), "ok", WriteFile(cwd / "b", "x"), "ok")
    (result,) = of_type(await session.turn("may I"), ToolResult)
    session.response.decision.allow = False
    await session.turn("may I")

    (approval, call_id), _ = session.asked
    assert (approval.tool_name, approval.title) == ("write", str(cwd / "a"))
    assert call_id == result.call_id
    assert [path.name for path in cwd.iterdir()] == ["a"]


async def test_questions_take_choices_and_free_text(scripted, open_session):
    question = {"id": "q", "question": "Which?", "options": [{"label": "A"}], "multi_select": True}
    scripted.on("ask me", ToolCall("ask_user_question", {"questions": [question]}), "thanks")
    session = await open_session(ask=True)
    session.response = v1.InteractionResponse(answers={"answers": [{"values": ["A", "or Z"]}]})
    (result,) = of_type(await session.turn("ask me"), ToolResult)
    answers = json.loads(result.content[0])["answers"]
    assert answers == [{"id": "q", "selected": ["A"], "custom": "or Z"}]


async def test_a_resumed_subagent_has_the_narrowed_mode(scripted, open_session, cwd):
    scripted.on("delegate", ToolCall("subagent", {"description": "d", "prompt": "wait"}), "sent")
    session = await open_session()
    await session.turn("delegate")
    child = await session.subagent_settled()

    await session.reopen(sandbox=Sandbox.READ_ONLY)
    follow_up = ToolCall("send_message", {"agent_id": child, "message": "now write"})
    scripted.on("follow up", follow_up, "sent")
    write = scripted.on("now write", WriteFile(cwd / "late", "x"), "tried")
    assert isinstance((await session.turn("follow up"))[-1], TurnDone)
    await write.wait_for_requests_async(2)
    assert "read-only mode does not allow" in write.requests[1].tool_results[-1]
    assert not (cwd / "late").exists()


async def test_without_bubblewrap_only_full_access_is_allowed(tmp_path, user_home, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(programs, "bin_dir", lambda: tmp_path)
    engine = DshEngine(tmp_path)
    await engine.check(new_spec(tmp_path, None, sandbox=Sandbox.DANGER_FULL_ACCESS))
    with pytest.raises(EngineError, match=r"bubblewrap.*omniloop install") as refusal:
        await engine.check(new_spec(tmp_path, None))
    assert refusal.value.code is Code.SANDBOX_UNAVAILABLE
    assert not (await engine.describe()).sandbox_backend
