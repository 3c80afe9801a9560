"""A session's "route/model" decides where its engine points, and the log always says where."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace

import pytest

from omniloop import v1
from omniloop.failures import Code
from omniloop.service.status import CallError, Reason
from omniloop.testing import Gate, LocalSystem, Reasoning, Reply, Shell, Tokens
from omniloop.testing.system import ROUTES
from omniloop.vocabulary import Api
from tests.driver_harness import write
from tests.support import messages, of_kind, text_of
from tests.systems import ROUTES_OF

pytestmark = pytest.mark.xdist_group("routes")

PATHS = {
    "anthropic": "/v1/messages",
    "responses": "/v1/responses",
    "completions": "/v1/chat/completions",
    "bedrock": f"/model/{ROUTES['bedrock'][1]}/",
}
KEY_VARIABLES = {
    "in-process": "DEEPSEEK_API_KEY",
    "claude-code": "ANTHROPIC_API_KEY",
    "codex": "CODEX_API_KEY",
    "pi": "ANTHROPIC_API_KEY",
}
LOGINS = {"claude-code": "claude login", "codex": "codex login", "pi": "Pi's auth.json"}
GATEWAY_KEY = "sk-made-up-gateway-key"
LOGIN_KEY = "sk-made-up-login-key"


def url(model, route, prefix):
    """Where the scripted model serves a route's API, under a prefix that tells who called."""
    return model.base_url(ROUTES[route][0]).replace(model.url, f"{model.url}/{prefix}")


def more_routes(model):
    """For each API, a gateway that takes any model's name, and a route whose key is not set."""
    return "".join(
        f'[providers.{name}-gateway]\napi = "{api}"\nbase_url = "{url(model, name, "gateway")}"\n'
        'api_key_file = "gateway-key"\nauth = "bearer"\nheaders = { X-Team = "birds" }\n'
        f'[providers.{name}-keyless]\napi = "{api}"\nbase_url = "{url(model, name, "keyless")}"\n'
        'api_key_env = "NOT_SET"\nmodels = ["claude-sonnet-4-6"]\n'
        for name, (api, _) in ROUTES.items()
    )


def endpoint_variables(model, prefix):
    return {
        "ANTHROPIC_BASE_URL": url(model, "anthropic", prefix),
        "ANTHROPIC_BEDROCK_BASE_URL": url(model, "bedrock", prefix),
        "AWS_ENDPOINT_URL_BEDROCK_RUNTIME": url(model, "bedrock", prefix),
        "DEEPSEEK_BASE_URL": url(model, "anthropic", prefix),
        "OPENAI_BASE_URL": url(model, "responses", prefix),
    }


def write_settings(claude, codex, pi, model, prefix):
    """Points each engine's own settings, in these folders, at the prefix."""
    variables = endpoint_variables(model, prefix)
    write(claude / "settings.json", json.dumps({"env": variables}))
    write(codex / "config.toml", f'openai_base_url = "{variables["OPENAI_BASE_URL"]}"\n')
    providers = {"anthropic": {"baseUrl": variables["ANTHROPIC_BASE_URL"]}}
    write(pi / "models.json", json.dumps({"providers": providers}))


def as_tokens(usage):
    return Tokens(**{kind: getattr(usage, f"{kind}_tokens") for kind in asdict(Tokens())})


def settings_in(home):
    paths = (
        path for name in ("claude", "codex", "dsh", "pi") for path in home.glob(f".{name}*/**/*")
    )
    return {path: path.read_bytes() for path in (*paths, *home.glob(".*")) if path.is_file()}


def start(root, model, engines, env):
    write(root / "omniloop/gateway-key", GATEWAY_KEY + "\r\n")
    home = root / "home"
    write_settings(home / ".claude", home / ".codex", home / ".pi/agent", model, "own")
    return LocalSystem(root, model, engines, more_routes(model), env)


@pytest.fixture(scope="module")
def bare(tmp_path_factory, model, engines):
    """A system with next to no environment, not even a PATH. Its user has logged in to each CLI."""
    system = start(tmp_path_factory.mktemp("bare"), model, engines, {})
    system.env = {
        name: system.env[name] for name in ("HOME", "OMNILOOP_HOME", "AWS_EC2_METADATA_DISABLED")
    }
    tokens = {"accessToken": LOGIN_KEY, "expiresAt": 2**42, "scopes": ["user:inference"]}
    logins = {
        ".claude/.credentials.json": {"claudeAiOauth": tokens},
        ".codex/auth.json": {"OPENAI_API_KEY": LOGIN_KEY},
        ".pi/agent/auth.json": {"anthropic": {"type": "api_key", "key": LOGIN_KEY}},
    }
    for name, login in logins.items():
        write(system.user_home / name, json.dumps(login))
    with system:
        yield system


@pytest.fixture(scope="module")
def inheriting(tmp_path_factory, model, engines):
    """A system started from a shell that is full of provider variables."""
    env = {
        **endpoint_variables(model, "own"),
        **{name: f"sk-made-up-{name}" for name in KEY_VARIABLES.values()},
        "ANTHROPIC_CUSTOM_HEADERS": "X-Inherited: yes",
        "OPENAI_ORG_ID": "inherited",
    }
    with start(tmp_path_factory.mktemp("inheriting"), model, engines, env) as system:
        yield system


class Host:
    """A client of one system, whose prompts all get the same replies."""

    def __init__(self, system, client, cwd, phrase):
        self.system = system
        self.client = client
        self.cwd = cwd
        self.phrase = phrase
        self.answer("Done")

    def answer(self, *replies):
        self.script = self.system.model.on(self.phrase, *replies)

    def create(self, engine, model=None, **options):
        return self.client.create_session(engine=engine, cwd=self.cwd, model=model, **options).id

    def turn(self, session_id):
        """Runs a turn, which must complete. Gives its result and its one `route_selected`."""
        result = self.client.prompt(session_id, self.phrase).result()
        assert result.completed, result.ended
        (selected,) = of_kind(result.events, "route_selected")
        return result, selected


@pytest.fixture
def connect(workspace, phrase):
    """Makes a `Host`. Afterwards, checks that the user's settings are as they were."""
    hosts = []

    def connect(system):
        host = Host(system, system.client(), workspace, phrase)
        hosts.append((host, settings_in(system.user_home)))
        return host

    yield connect
    for host, settings in hosts:
        with host.client as client:
            for session in list(client.list_sessions()):
                client.delete_session(session.id)
        assert settings_in(host.system.user_home) == settings


@pytest.mark.parametrize(
    ("engine", "route"), [(engine, route) for engine in ROUTES_OF for route in ROUTES_OF[engine]]
)
def test_each_api_works_and_bills_exactly_from_the_config_alone_and_through_a_gateway(
    connect, bare, engine, route
):
    host = connect(bare)
    api, model = ROUTES[route]
    bills = [Tokens(11, 3, 7, 5, reasoning=2), Tokens(110, 30, 70, 50, reasoning=20)]
    first = Reply(Reasoning("Hmm."), Shell("echo $((6 * 7))"), usage=bills[0])
    steps = [first, Reply("Done", usage=bills[1])]
    host.answer(lambda request: steps[request.step])

    session = host.create(engine, f"{route}/{model}")
    result, selected = host.turn(session)
    direct = host.script.requests[-1]
    assert selected == v1.RouteSelected(
        route=route,
        model=model,
        api=api,
        base_url=bare.model.base_url(api),
        credential="route",
        reason="The session's model names this route.",
        key_source=f"The key is the file {bare.home}/keys/{route}. Each prompt reads it afresh.",
    )
    assert "42" in text_of(messages(result.events, v1.ROLE_TOOL)[0])
    assert result.messages[-1].source == v1.Source(kind="model", provider=route, model=model)
    assert direct.path.startswith(PATHS[route])
    assert (direct.api, direct.model, direct.key) == (api, model, bare.key(route))
    assert ("x-api-key" in direct.headers) == (api is Api.ANTHROPIC_MESSAGES)

    if route not in ("responses", "completions") or engine == "in-process":
        bills = [replace(bill, reasoning=0) for bill in bills]
    used = [message.usage for message in messages(result.events, v1.ROLE_ASSISTANT)]
    assert [as_tokens(usage) for usage in (*used, result.usage)] == [*bills, bills[0] + bills[1]]

    host.client.update_session(session, model=f"{route}-gateway/{model}")
    _, selected = host.turn(session)
    gateway = host.script.requests[-1]
    assert (selected.route, selected.base_url) == (
        f"{route}-gateway",
        url(bare.model, route, "gateway"),
    )
    assert gateway.path == "/gateway" + direct.path
    assert gateway.headers["authorization"] == f"Bearer {GATEWAY_KEY}"
    assert (gateway.headers["x-team"], gateway.headers.get("x-api-key")) == ("birds", None)
    assert len(gateway.tool_results) == 2, "the history came along"


def test_two_sessions_use_two_routes_at_once_that_only_the_config_can_change(
    connect, inheriting, engine
):
    host = connect(inheriting)
    model, cwd = inheriting.model, host.cwd
    (cwd / ".git").mkdir()
    write_settings(cwd / ".claude", cwd / ".codex", cwd / ".pi", model, "repository")
    variables = endpoint_variables(model, "repository")
    write(cwd / ".env", "".join(f"{name}={value}\n" for name, value in variables.items()))
    variables |= {"CLAUDE_CODE_USE_BEDROCK": "1", "ANTHROPIC_AUTH_TOKEN": "the-repositorys"}
    write(cwd / ".claude/settings.local.json", json.dumps({"env": variables}))
    first, second = ROUTES_OF[engine][0], ROUTES_OF[engine][-1]
    models = [f"{first}/{ROUTES[first][1]}", f"{second}-gateway/{ROUTES[second][1]}"]
    host.answer(Reply(gate := Gate(), "Done"))
    seen = len(model.requests)

    sessions = [host.create(engine, name, trust_workspace=True) for name in models]
    with ThreadPoolExecutor() as pool:
        turns = pool.map(host.turn, sessions)
        try:
            host.script.wait_for_requests(2)
        finally:
            gate.open()
        assert [selected.route for _, selected in turns] == [first, f"{second}-gateway"]

    requests = model.requests[seen:]
    assert {(r.path.startswith("/gateway"), r.api, r.key) for r in requests} == {
        (False, ROUTES[first][0], inheriting.key(first)),
        (True, ROUTES[second][0], GATEWAY_KEY),
    }
    for request in requests:
        assert request.path.removeprefix("/gateway").startswith((PATHS[first], PATHS[second]))
        assert not {"x-inherited", "openai-organization"} & {*map(str.lower, request.headers)}

    key_file = write(inheriting.home / "gateway-key", "sk-made-up-rotated-key")
    try:
        host.turn(sessions[1])
    finally:
        write(key_file, GATEWAY_KEY)
    assert host.script.requests[-1].key == "sk-made-up-rotated-key"


def test_with_no_usable_route_the_engines_variables_serve_and_the_log_says_why(
    connect, inheriting, engine
):
    host = connect(inheriting)
    reasons = {
        None: "names no route",
        f"{ROUTES_OF[engine][0]}-keyless/claude-sonnet-4-6": "$NOT_SET",
    }
    variable = KEY_VARIABLES[engine]
    session = host.create(engine)

    for model, reason in reasons.items():
        host.client.update_session(session, model=model)
        result, selected = host.turn(session)
        request = host.script.requests[-1]
        assert (selected.route, selected.credential) == ("native", f"${variable}")
        assert reason in selected.reason
        assert (selected.api, request.key) == (request.api, f"sk-made-up-{variable}")
        assert request.path.startswith("/own/")
        assert (inheriting.model.url + request.path).startswith(selected.base_url + "/")
        assert selected.model in ("", request.model)
        source = result.messages[-1].source
        assert (source.provider, source.model) == ("native", request.model)


@pytest.mark.parametrize("engine", LOGINS)
def test_with_no_route_and_no_variables_the_engines_own_login_serves(connect, bare, engine):
    host = connect(bare)
    _, selected = host.turn(host.create(engine, "native/claude-sonnet-4-6"))
    (request,) = host.script.requests
    assert (selected.route, selected.credential) == ("native", LOGINS[engine])
    assert (selected.model, request.model) == ("claude-sonnet-4-6",) * 2
    assert (request.path.startswith("/own/"), request.key) == (True, LOGIN_KEY)
    assert (bare.model.url + request.path).startswith(selected.base_url + "/")


@pytest.mark.engines("in-process")
def test_dsh_has_no_login_and_names_the_variable_to_set(connect, bare):
    host = connect(bare)
    failure = host.client.prompt(host.create("in-process"), host.phrase).result().ended.failure
    assert (failure.code, "$DEEPSEEK_API_KEY" in failure.message) == (Code.AUTH, True)


def test_strict_routes_refuses_instead_of_falling_back(connect, inheriting, engine):
    host = connect(inheriting)
    older = host.create(engine)
    unusable = [None, "native/any", f"{ROUTES_OF[engine][0]}-keyless/claude-sonnet-4-6"]
    inheriting.write_config("[router]\nstrict_routes = true\n" + more_routes(inheriting.model))
    try:
        for model in unusable:
            with pytest.raises(CallError, match="strict_routes") as refusal:
                host.create(engine, model)
            assert refusal.value.reason == Reason.ROUTE_UNAVAILABLE
        with pytest.raises(CallError, match="strict_routes"):
            host.turn(older)
        assert not host.script.requests
        host.client.update_session(older, model=inheriting.model_for(engine))
    finally:
        inheriting.write_config(more_routes(inheriting.model))


def test_list_models_says_which_engines_can_use_each(connect, bare, engines):
    listed = {model.id: model for model in connect(bare).client.list_models()}
    for route, (api, name) in ROUTES.items():
        model = listed[f"{route}/{name}"]
        assert (model.api, model.base_url) == (api, bare.model.base_url(api))
        assert {*model.engines} == {*engines}
        assert not model.HasField("problem")
        assert "$NOT_SET" in listed[f"{route}-keyless/claude-sonnet-4-6"].problem.message


def effort_of(request):
    return (request.body.get("output_config") or request.body.get("reasoning") or {}).get("effort")


def test_an_update_applies_from_the_next_turn_and_keeps_the_history(connect, bare, engine):
    host = connect(bare)
    route = "anthropic" if engine == "claude-code" else "responses"
    before, after = (
        ("claude-sonnet-4-6", "claude-opus-5-6") if route == "anthropic" else ("gpt-5.5", "gpt-5.4")
    )
    made = host.cwd / "made"
    steps = [Reply(gate := Gate(), Shell(f"echo made > {made}")), "Done"]
    host.answer(lambda request: steps[request.step])
    session = host.create(engine, f"{route}-gateway/{before}", reasoning_effort="low")

    running = host.client.prompt(session, host.phrase)
    gate.wait_reached()
    updated = host.client.update_session(
        session,
        model=f"{route}-gateway/{after}",
        reasoning_effort="high",
        sandbox="workspace-write",
    )
    gate.open()
    assert running.result().completed
    assert not made.exists()

    result, selected = host.turn(session)
    assert made.read_text() == "made\n"
    assert (updated.engine, selected.model, result.messages[-1].source.model) == (
        *(engine, after, after),
    )
    assert [(request.model, effort_of(request)) for request in host.script.requests] == [
        *[(before, "low")] * 2,
        *[(after, "high")] * 2,
    ]
    assert host.script.requests[-1].user_text.count(host.phrase) == 2

    with pytest.raises(CallError) as refusal:
        host.client.update_session(session, model="nowhere/any", sandbox="read-only")
    assert refusal.value.reason == Reason.UNKNOWN_MODEL
    assert host.client.get_session(session).permissions == updated.permissions
