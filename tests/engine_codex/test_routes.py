"""Routes, and the fallback to the user's own settings."""

import json
import os
import socket

import pytest

from engine_codex import route
from omniloop.failures import Code
from omniloop.kit.driver import EngineError
from omniloop.kit.reports import Billed, Notice, ReplyDone, ToolResult, TurnDone
from omniloop.testing import Cut, Fail, Reply, Shell
from tests.driver_harness import KEY, of, write

WORDS = 'The "provider" says:\nnon, déjà vu'


def files_with(secret, folder):
    files = (each for each in folder.rglob("*") if each.is_file() and not each.is_symlink())
    return [each for each in files if secret.encode() in each.read_bytes()]


async def test_failures_keep_their_code_and_words_and_retry_only_if_that_may_help(codex):
    session = await codex.open(route=codex.route(max_retries=1))
    cases = [
        (Fail(401, WORDS), Code.AUTH, 1),
        (Fail(404, WORDS), Code.INVALID_REQUEST, 1),
        (Fail(429, WORDS), Code.RATE_LIMIT, 2),
        (Fail(429, WORDS, code="insufficient_quota"), Code.QUOTA, 1),
        (Fail(500, WORDS), Code.SERVER, 2),
        (Reply("Hal", Fail(429, WORDS)), Code.RATE_LIMIT, 2),
        (Reply("Hal", Fail(500, WORDS)), Code.SERVER, 2),
        (Reply("Hal", Cut()), Code.TRANSPORT, 2),
    ]
    for number, (reply, code, calls) in enumerate(cases):
        script = codex.model.on(f"case {number}", reply)
        failure = await session.turn(f"case {number}")
        assert (failure.code, len(script.requests)) == (code, calls)
        assert code is Code.TRANSPORT or WORDS in failure.message
        assert [notice.kind for notice in of(Notice, session.reports)] == ["retry"] * (calls - 1)


async def test_a_refused_connection_is_not_retried_for_ever(codex):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        failure = await (await codex.open(route=codex.route(base_url=f"http://{address}"))).turn(
            "hi"
        )
    assert failure.code is Code.TRANSPORT
    assert address in failure.message


async def test_a_route_sets_headers_and_limits_and_its_key_is_stored_nowhere(codex):
    script = codex.model.on("look", Shell("env"), Reply("Cut sh", finish="max_tokens"))
    limited = codex.route(headers={"X-Team": "birds"}, max_output_tokens=77)
    session = await codex.open(route=limited, reasoning_effort="high")

    assert (await session.turn("look")).outcome == "max_tokens"

    request = script.requests[0]
    assert (request.key, request.headers["x-team"]) == (KEY, "birds")
    assert (request.body["max_output_tokens"], request.body["reasoning"]["effort"]) == (77, "high")
    assert of(ReplyDone, session.reports)[-1].max_tokens
    assert len(of(Billed, session.reports)) == 2
    assert not files_with(KEY, codex.engine.folder)


@pytest.mark.parametrize("credential", ["$CODEX_API_KEY", "$WORK_KEY", "codex login"])
async def test_with_no_route_it_uses_what_the_users_codex_would(codex, users_home, credential):
    url, secret = codex.model.base_url("openai-responses"), "sk-made-up-fallback"
    settings = f'\ufeffmodel = "theirs"\r\nopenai_base_url = "{url}"\r\n'
    if credential == "codex login":
        (users_home / "auth.json").write_text(json.dumps({"OPENAI_API_KEY": secret}))
    else:
        os.environ[credential[1:]] = secret
    if credential == "$WORK_KEY":
        settings += 'model_provider = "w"\n[model_providers.w]\n'
        settings += f'base_url = "{url}"\nenv_key = "WORK_KEY"'
    (users_home / "config.toml").write_text(settings)
    script = codex.model.on("look", Shell("env"), "Done.")
    routed = await codex.open()
    await routed.turn("hello")
    session = await codex.reopen(routed, route=None, model="")

    assert isinstance(await session.turn("look"), TurnDone)

    selected = session.conversation.route
    assert (selected.route, selected.base_url, selected.credential) == ("native", url, credential)
    assert (script.requests[0].key, script.requests[0].model) == (secret, "theirs")
    [environment] = of(ToolResult, session.reports)[0].content
    assert "PATH=" in environment
    assert secret not in environment
    assert not files_with(secret, codex.engine.folder)


async def test_with_no_route_and_no_login_a_prompt_says_what_to_do(codex):
    os.environ["OPENAI_BASE_URL"] = codex.model.base_url("openai-responses")
    session = await codex.open(route=None)
    with pytest.raises(EngineError, match="codex login"):
        await session.turn("hello")
    assert not codex.model.requests


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ('"amazon-bedrock"\n[model_providers.amazon-bedrock.aws]', 'preset = "bedrock"'),
        ('"mine"\n[model_providers.mine]\nname = "Mine"', "has no base_url"),
    ],
)
def test_a_provider_of_the_users_that_would_go_to_openai_is_refused(
    monkeypatch, tmp_path, settings, words
):
    monkeypatch.setenv("CODEX_HOME", str(tmp_path))
    write(tmp_path / "config.toml", f"model_provider = {settings}")
    with pytest.raises(EngineError, match=words):
        route.fallback("")
    write(tmp_path / "config.toml", 'model_provider = "ollama"')
    assert route.fallback("").selected.base_url == "http://localhost:11434/v1"
