"""Where the real dsh sends its model calls, and what it makes of their failures."""

import pytest

from engine_inprocess.engine import DshEngine
from omniloop.failures import Code
from omniloop.kit.driver import EngineError
from omniloop.kit.reports import Notice, ReplyDiscarded, ToolResult
from omniloop.testing import Cut, Fail, Reasoning, Reply, Shell
from tests.engine_inprocess.harness import KEY, of_type, route_to

pytestmark = pytest.mark.asyncio(loop_scope="module")


@pytest.mark.parametrize("api", DshEngine.apis)
async def test_each_api_fails_with_the_common_code_after_one_call(api, scripted, open_session):
    session = await open_session(route=route_to(scripted, api, name="my-gateway.eu"))
    cases = [
        (Fail(401, "no such key"), Code.AUTH, "no such key"),
        (Fail(429, "slow down"), Code.RATE_LIMIT, "slow down"),
        (Fail(500, "shard 401 is down"), Code.SERVER, "shard 401 is down"),
        (Reply("half", Fail(500, "gave up")), Code.SERVER, "gave up"),
        (Reply("half", Cut()), Code.TRANSPORT, "connection"),
    ]
    for number, (reply, code, words) in enumerate(cases):
        script = scripted.on(f"fail {api} {number}", reply)
        end = (await session.turn(f"fail {api} {number}"))[-1]
        assert (end.code, len(script.requests)) == (code, 1), end
        assert words in end.message


@pytest.mark.parametrize("api", DshEngine.apis)
async def test_an_error_inside_a_stream_is_retried(api, scripted, open_session):
    session = await open_session(route=route_to(scripted, api, max_retries=1))
    scripted.on(f"retry {api}", Reply("half", Fail(500, "gave up")), "whole")
    reports = await session.turn(f"retry {api}")
    assert len(of_type(reports, ReplyDiscarded)) == 1
    assert [notice.kind for notice in of_type(reports, Notice)] == ["retry"]
    assert reports[-1].outcome == "completed"


async def test_bearer_headers_and_limits_reach_the_provider(scripted, open_session):
    options = {"bearer": True, "headers": {"X-Team": "blue"}, "max_output_tokens": 777}
    session = await open_session(route=route_to(scripted, "anthropic-messages", **options))
    await session.turn("hello")
    request = scripted.requests[-1]
    assert request.headers["authorization"] == f"Bearer {KEY}"
    assert "x-api-key" not in request.headers
    assert (request.headers["x-team"], request.body["max_tokens"]) == ("blue", 777)


async def test_signed_reasoning_is_replayed_after_reopening(scripted, open_session):
    route = route_to(scripted, "anthropic-messages")
    session = await open_session(route=route, reasoning_effort="low")
    script = scripted.on("ponder", Reply(Reasoning("hmm"), "so"))
    await session.turn("ponder")
    await session.reopen()
    await session.turn("ponder")
    (reply,) = (m for m in script.requests[-1].body["messages"] if m["role"] == "assistant")
    assert reply["content"][0]["type"] == "thinking"


async def test_the_route_in_the_log_gives_way_to_the_sessions(scripted, open_session):
    session = await open_session(reasoning_effort="high")
    await session.turn("words " * 500)
    await session.turn("more")
    assert scripted.requests[-1].body["reasoning_effort"] == "high"

    route = route_to(scripted, name="other", api_key="other-key")
    await session.reopen(route=route, model="second", reasoning_effort="")
    seen = len(scripted.requests)
    for prompt in ("/compact", "and now"):
        assert (await session.turn(prompt))[-1].outcome == "completed"
    assert [
        (request.model, request.key, request.body.get("reasoning_effort"))
        for request in scripted.requests[seen:]
    ] == [("second", "other-key", None)] * 2


async def test_no_key_reaches_a_shell_or_the_disk(dsh, scripted, open_session):
    session = await open_session(sandbox="danger-full-access")
    scripted.on("look around", Shell("env"), "seen")
    (result,) = of_type(await session.turn("look around"), ToolResult)
    assert "DSH_SHELL=1" in result.content[0]
    assert KEY not in result.content[0]
    assert "AWS_MAX_ATTEMPTS" not in result.content[0]
    files = [path for path in dsh.folder.rglob("*") if path.is_file()]
    assert not [path for path in files if KEY.encode() in path.read_bytes()]


async def test_with_no_route_and_no_key_the_failure_names_the_variable(open_session):
    with pytest.raises(EngineError, match="DEEPSEEK_API_KEY") as refusal:
        await open_session(route=None)
    assert refusal.value.code is Code.AUTH


async def test_the_fallback_ignores_the_workspace_and_leaves_the_users_home_alone(
    scripted, open_session, cwd, user_home, monkeypatch
):
    url = scripted.base_url("anthropic-messages")
    monkeypatch.setenv("DEEPSEEK_API_KEY", "made-up-deepseek-key")
    monkeypatch.setenv("DEEPSEEK_BASE_URL", f"{url}/mine")
    (cwd / ".env").write_text(f"DEEPSEEK_BASE_URL={url}/theirs\nDEEPSEEK_API_KEY=theirs\n")
    (user_home / ".dsh").mkdir()
    (user_home / ".dsh/settings.yaml").write_text("llm-pi-ai: {}\n")
    script = scripted.on("fall back", Shell("env"), "seen")

    session = await open_session(route=None, model="", reasoning_effort="medium")
    (result,) = of_type(await session.turn("fall back"), ToolResult)

    request = script.requests[-1]
    assert (request.path, request.key) == ("/mine/v1/messages", "made-up-deepseek-key")
    assert (request.model, session.conversation.route.base_url) == ("deepseek-flash", f"{url}/mine")
    assert "made-up-deepseek-key" not in result.content[0]
    # By default dsh attaches the session's log and its list of plugins.
    assert not [field for field in request.body if field.startswith("dsh")]
    assert [path.name for path in (user_home / ".dsh").iterdir()] == ["settings.yaml"]
