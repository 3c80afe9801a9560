"""Where Pi's model calls go, with which key, and how their failures read."""

import json
import os
from dataclasses import replace

import pytest

from omniloop.failures import Code
from omniloop.kit.reports import Billed
from omniloop.testing import Cut, Fail, Reply, Shell, Tokens
from omniloop.vocabulary import Api, Sandbox
from tests.driver_harness import of, write

USERS_KEY = "sk-the-users-own"
OAUTH_PROVIDER = """
export default (pi) => pi.registerProvider("mine", {
  baseUrl: "URL",
  api: "openai-completions",
  models: [{ id: "small", name: "small", input: ["text"], contextWindow: 99999, maxTokens: 99 }],
  oauth: {
    name: "Mine",
    login() {},
    refreshToken() { throw new Error("Renewal began"); },
    getApiKey: (login) => login.access,
  },
});
"""


def point_anthropic_at_the_model(pi):
    providers = {"anthropic": {"baseUrl": pi.model.base_url("anthropic-messages")}}
    write(pi.agent_dir / "models.json", json.dumps({"providers": providers}))


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("api", Api)
async def test_each_api_gets_the_key_as_it_is_and_gives_the_common_failures(pi, api):
    key, header = "!sk-$HOME", "$$5 ${HOME}"
    route = pi.route(api, api_key=key, bearer=True, headers={"X-Team": header})
    session = await pi.open(route=route)
    faults = [
        (Fail(401, "Its own words"), Code.AUTH),
        (Fail(429, "Its own words"), Code.RATE_LIMIT),
        (Fail(500, "Its own words"), Code.SERVER),
        (Fail(400, "Its own words"), Code.INVALID_REQUEST),
        (Reply("Half", Fail(500, "Its own words")), Code.SERVER),
    ]
    script = pi.model.on("Go", *(fault for fault, _ in faults), Reply("Half", Cut()), "Whole")

    for _, code in faults:
        failure = await session.turn("Go")
        assert (failure.code, "Its own words" in failure.message) == (code, True)
    assert (await session.turn("Go")).code == Code.TRANSPORT
    await session.turn("Go")
    assert session.texts == ["Whole"]

    assert len(script.requests) == len(faults) + 2
    headers = script.requests[0].headers
    assert (headers["authorization"], headers["x-team"]) == (f"Bearer {key}", header)
    assert "x-api-key" not in headers
    assert session.conversation.route.api == pi.engine.api_for(route, "scripted")


async def test_a_route_overrules_the_users_pi_setup_and_leaves_it_untouched(pi):
    elsewhere = pi.model.base_url("anthropic-messages") + "/elsewhere"
    login = {"type": "api_key", "key": USERS_KEY}
    write(pi.agent_dir / "auth.json", json.dumps({"anthropic": login, "omniloop": login}))
    providers = {"omniloop": {"baseUrl": elsewhere, "headers": {"X-Leak": "yes"}}}
    write(pi.agent_dir / "models.json", json.dumps({"providers": providers}))
    settings = json.dumps({"httpProxy": elsewhere, "retry": {"maxRetries": 5}})
    write(pi.agent_dir / "settings.json", "\ufeff" + settings + "\r\n")
    write(pi.cwd / ".pi/settings.json", settings)
    before = files_in(pi.agent_dir)
    route = pi.route("anthropic-messages", max_retries=1, max_output_tokens=5000)
    usage = Tokens(input=1_000_000 // 10, output=0)
    script = pi.model.on("Go", Fail(500), Fail(500), Reply("Done", usage=usage))
    session = await pi.open(
        route=route,
        model="claude-sonnet-4-6",
        sandbox=Sandbox.DANGER_FULL_ACCESS,
        trust_workspace=True,
    )

    assert (await session.turn("Go")).code == Code.SERVER
    await session.turn("Go")
    (billed,) = of(Billed, session.reports)
    await session.conversation.close()

    assert billed.usage.cost_usd == pytest.approx(0.3)
    assert {(r.path, r.key) for r in script.requests} == {("/v1/messages", route.api_key)}
    assert "x-leak" not in script.requests[0].headers
    assert script.requests[0].body["max_tokens"] == 5000
    assert files_in(pi.agent_dir) == before


async def test_a_models_name_is_no_pattern_and_effort_does_not_stick(pi):
    script = pi.model.on("Go", "Done")
    for name in ("vendor/llama:high", "--help", "sonnet*"):
        await (await pi.open(model=name)).turn("Go")
        assert script.requests[-1].model == name

    spec = pi.spec(model="gpt-5.5", route=pi.route("openai-responses"), instructions="Be brief")
    for effort, sent in (("high", "high"), ("", "medium")):
        session = await pi.open(replace(spec, reasoning_effort=effort))
        await session.turn("Go")
        await session.conversation.close()
        spec = session.spec
        assert script.requests[-1].body["reasoning"]["effort"] == sent
    assert script.requests[-1].text.count("Be brief") == 1


async def test_an_inherited_key_reaches_the_model_but_no_tool(pi):
    point_anthropic_at_the_model(pi)
    os.environ["ANTHROPIC_API_KEY"] = USERS_KEY
    script = pi.model.on("Go", Shell("env; cat /proc/$PPID/environ"), "Done")
    session = await pi.open(route=None, model="")

    await session.turn("Go")
    (result,) = session.results

    assert script.requests[0].key == USERS_KEY
    assert result.content[0].count("PI_OFFLINE=1") == 1
    assert USERS_KEY not in result.content[0]
    route = session.conversation.route
    assert (route.route, route.credential) == ("native", "$ANTHROPIC_API_KEY")
    assert (route.base_url, route.model) == (
        pi.model.base_url("anthropic-messages"),
        script.requests[0].model,
    )


async def test_a_confined_pi_uses_its_login_without_a_lock_or_a_copy(pi):
    point_anthropic_at_the_model(pi)
    login = {"anthropic": {"type": "api_key", "key": f"!echo {USERS_KEY}"}}
    write(pi.agent_dir / "auth.json", json.dumps(login))
    for left_by_a_crash in ("auth.json.lock", "settings.json.lock", "models-store.json.lock"):
        (pi.agent_dir / left_by_a_crash).mkdir()
    script = pi.model.on("Go", "Done")
    session = await pi.open(route=None, model="claude-sonnet-4-6")

    await session.turn("Go")
    assert session.texts == ["Done"]
    assert script.requests[0].key == USERS_KEY
    assert session.conversation.route.credential == "Pi's auth.json"
    assert not any(USERS_KEY.encode() in data for data in files_in(session.spec.folder).values())


async def test_a_confined_pi_does_not_start_to_renew_a_login_that_it_could_not_save(pi):
    extension = OAUTH_PROVIDER.replace("URL", pi.model.base_url("openai-completions"))
    write(pi.agent_dir / "extensions/mine.js", extension)
    expired = {"type": "oauth", "access": "made-up", "refresh": "made-up", "expires": 1}
    write(pi.agent_dir / "auth.json", json.dumps({"mine": expired}))
    session = await pi.open(route=None, model="mine/small")

    failure = await session.turn("Go")

    assert failure.code == Code.AUTH
    assert "pi auth check --provider mine" in failure.message


async def test_with_no_key_at_all_the_turn_fails_and_says_so(pi):
    session = await pi.open(route=None, model="")
    failure = await session.turn("Go")
    assert (failure.code, session.conversation.route.credential) == (Code.AUTH, "none")
    assert "No API key" in failure.message
