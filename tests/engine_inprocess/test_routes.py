"""Where the real dsh sends its model calls, and what it makes of their failures."""

import pytest

from engine_inprocess.engine import DshEngine
from omniloop.failures import Code
from omniloop.kit.reports import Notice, ReplyDiscarded, TextDelta
from omniloop.testing import Cut, Fail, Gate, Reasoning, Reply, Shell
from omniloop.vocabulary import Api
from tests.driver_harness import of, write

pytestmark = [pytest.mark.asyncio(loop_scope="module"), pytest.mark.xdist_group("dsh")]


@pytest.mark.parametrize("api", DshEngine.apis)
async def test_each_api_fails_with_the_common_code_after_one_call(api, dsh):
    session = await dsh.open(route=dsh.route(api, name="my-gateway.eu"))
    cases = [
        (Fail(401, "no such key"), Code.AUTH, "no such key"),
        (Fail(429, "slow down"), Code.RATE_LIMIT, "slow down"),
        (Fail(500, "shard 401 is down"), Code.SERVER, "shard 401 is down"),
        (Reply("half", Fail(500, "gave up")), Code.SERVER, "gave up"),
        (Reply("half", Cut()), Code.TRANSPORT, "connection"),
    ]
    for number, (reply, code, words) in enumerate(cases):
        script = dsh.model.on(f"@fail {api} {number}", reply)
        end = await session.turn(script.phrase)
        assert (end.code, len(script.requests)) == (code, 1), end
        assert words in end.message


@pytest.mark.parametrize("api", DshEngine.apis)
async def test_an_error_inside_a_stream_is_retried(api, dsh):
    session = await dsh.open(route=dsh.route(api, max_retries=1))
    broken = Reply("half", gate := Gate(), Fail(500, "The server had an error"))
    dsh.model.on(f"@retry {api}", broken, "whole")
    await session.begin(f"@retry {api}")
    await session.until(TextDelta)
    gate.open()
    assert (await session.end()).outcome == "completed"
    assert len(of(ReplyDiscarded, session.reports)) == 1
    assert [notice.kind for notice in of(Notice, session.reports)] == ["retry"]


async def test_a_routes_output_limit_reaches_the_provider(dsh):
    await (await dsh.open(route=dsh.route(Api.ANTHROPIC_MESSAGES, max_output_tokens=777))).turn(
        "hi"
    )
    assert dsh.model.requests[-1].body["max_tokens"] == 777


async def test_signed_reasoning_is_replayed_after_reopening(dsh):
    session = await dsh.open(route=dsh.route(Api.ANTHROPIC_MESSAGES), reasoning_effort="low")
    script = dsh.model.on("@ponder", Reply(Reasoning("hmm"), "so"))
    await session.turn("@ponder")
    await (await dsh.reopen(session)).turn("@ponder")
    (reply,) = (m for m in script.requests[-1].body["messages"] if m["role"] == "assistant")
    assert reply["content"][0]["type"] == "thinking"


async def test_the_route_in_the_log_gives_way_to_the_sessions(dsh):
    session = await dsh.open(reasoning_effort="high")
    await session.turn("words " * 500)
    await session.turn("more")
    assert dsh.model.requests[-1].body["reasoning_effort"] == "high"

    route = dsh.route(name="other", api_key="other-key")
    session = await dsh.reopen(session, route=route, model="second", reasoning_effort="")
    seen = len(dsh.model.requests)
    for prompt in ("/compact", "and now"):
        assert (await session.turn(prompt)).outcome == "completed"
    assert [
        (request.model, request.key, request.body.get("reasoning_effort"))
        for request in dsh.model.requests[seen:]
    ] == [("second", "other-key", None)] * 2


async def test_the_fallback_ignores_the_workspace_and_leaves_the_users_home_alone(dsh, monkeypatch):
    url = dsh.model.base_url(Api.ANTHROPIC_MESSAGES)
    monkeypatch.setenv("DEEPSEEK_API_KEY", "made-up-deepseek-key")
    monkeypatch.setenv("DEEPSEEK_BASE_URL", f"{url}/mine")
    write(dsh.cwd / ".env", f"DEEPSEEK_BASE_URL={url}/theirs\nDEEPSEEK_API_KEY=theirs\n")
    settings = write(dsh.home / ".dsh/settings.yaml", "llm-pi-ai: {}\n")
    script = dsh.model.on("@fallback", Shell("env"), "seen")

    session = await dsh.open(route=None, model="", reasoning_effort="medium")
    await session.turn("@fallback")

    request = script.requests[-1]
    assert (request.path, request.key) == ("/mine/v1/messages", "made-up-deepseek-key")
    assert (request.model, session.conversation.route.base_url) == ("deepseek-flash", f"{url}/mine")
    (environment,) = session.results[0].content
    assert "DSH_SHELL=1" in environment
    assert "AWS_MAX_ATTEMPTS" not in environment
    # By default dsh attaches the session's log and its list of plugins.
    assert not [field for field in request.body if field.startswith("dsh")]
    assert list(settings.parent.iterdir()) == [settings]
