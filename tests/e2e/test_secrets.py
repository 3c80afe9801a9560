"""Planted secrets reach the provider that they are for, and no tool, event, log or file."""

import json
import subprocess

import psutil
import pytest

from omniloop import v1
from omniloop.kit.redaction import REDACTED
from omniloop.testing import Fail, LocalSystem, Shell
from omniloop.testing.system import ROUTES
from tests.driver_harness import write
from tests.support import eventually, messages, text_of

pytestmark = pytest.mark.xdist_group("secrets")

# Every secret has this word in it, and nothing else does.
MARK = "p1anted"
ROUTE_KEY = f"sk-{MARK}-route-key"
HEADER_KEY = f"{MARK}-gateway-header"
OWN_KEYS = {
    "claude-code": "ANTHROPIC_API_KEY",
    "codex": "CODEX_API_KEY",
    "in-process": "DEEPSEEK_API_KEY",
    "pi": "ANTHROPIC_API_KEY",
}
VARIABLES = {
    "WORK_CREDENTIAL": ROUTE_KEY,
    "OMNILOOP_TOKEN": f"{MARK}-token-of-the-router",
    "GITHUB_TOKEN": f"ghp_{MARK}_of_the_operator",
    "DATABASE_URL": f"postgres://app:{MARK}@db.invalid/app",
    **{name: f"sk-{MARK}-{name}" for name in OWN_KEYS.values()},
}


@pytest.fixture(scope="module")
def planted(tmp_path_factory, model, engines):
    """A system with secrets in its environment. Its engines' own providers are on loopback too."""
    root = tmp_path_factory.mktemp("planted")
    anthropic, openai = (model.base_url(ROUTES[name][0]) for name in ("anthropic", "responses"))
    pis_providers = {"providers": {"anthropic": {"baseUrl": anthropic}}}
    write(root / "home/.pi/agent/models.json", json.dumps(pis_providers))
    env = {
        **VARIABLES,
        "ANTHROPIC_BASE_URL": anthropic,
        "DEEPSEEK_BASE_URL": anthropic,
        "OPENAI_BASE_URL": openai,
        "OMNILOOP_PASS_ENV": "FOR_TOOLS",
        "FOR_TOOLS": "on-purpose",
    }
    config = "".join(
        f'[providers.work-{name}]\napi = "{api}"\nbase_url = "{model.base_url(api)}"\n'
        f'api_key_env = "WORK_CREDENTIAL"\nheaders = {{ X-Gateway-Key = "{HEADER_KEY}" }}\n'
        f'models = ["{model_name}"]\nmax_retries = 0\n'
        for name, (api, model_name) in ROUTES.items()
    )
    with LocalSystem(root, model, engines, config, env) as system:
        yield system


@pytest.fixture
def host(planted):
    with planted.client() as client:
        yield client
        for session in list(client.list_sessions()):
            client.delete_session(session.id)


def command_lines(system, engine):
    for process in psutil.Process(system.pid(engine)).children(recursive=True):
        try:
            yield " ".join(process.cmdline())
        except psutil.NoSuchProcess:
            continue


def files_with_a_secret(folder):
    # The header is planted in the config, and dsh unpacks its own program into ~/.cache/pkg.
    command = ["grep", "-rlsF", "--exclude=omniloop.toml", "--exclude-dir=pkg", MARK, folder]
    assert folder.is_dir()
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout.split()


def whole_log(client, session_id):
    return str(list(client.watch(session_id)))


@pytest.mark.parametrize("source", ["route", "inherited"])
def test_a_key_reaches_its_provider_and_nothing_else(planted, host, engine, workspace, source):
    model = f"work-{planted.model_for(engine)}" if source == "route" else ""
    if engine == "pi" and not model:
        model = "native/anthropic/claude-sonnet-4-6"
    key = ROUTE_KEY if source == "route" else VARIABLES[OWN_KEYS[engine]]
    session = host.create_session(engine=engine, cwd=workspace, model=model)

    for sandbox in ("workspace-write", "danger-full-access"):
        phrase = f"Show the {source} environment of {engine} with {sandbox}"
        script = planted.model.on(phrase, Shell("env"), "Done")
        host.update_session(session.id, sandbox=sandbox)
        assert host.prompt(session.id, phrase).result().text == "Done"

        # The model's copy of the result is the tool's own: nothing has redacted it.
        request = script.requests[-1]
        assert "FOR_TOOLS=on-purpose" in request.tool_results[-1]
        assert MARK not in json.dumps(request.body)
        sent = {
            value.removeprefix("Bearer ") for value in request.headers.values() if MARK in value
        }
        assert sent == ({key, HEADER_KEY} if source == "route" else {key})
        running = "\n".join(command_lines(planted, engine))
        assert running
        assert MARK not in running

    shown = [host.list_engines(), host.list_models(), host.get_session(session.id)]
    assert MARK not in str(shown) + whole_log(host, session.id)
    assert files_with_a_secret(planted.root) + files_with_a_secret(workspace) == []


def test_a_key_that_a_tool_or_a_provider_repeats_is_redacted(planted, host, engine, workspace):
    write(workspace / "found", f"<{ROUTE_KEY}> <{HEADER_KEY}> <{VARIABLES['GITHUB_TOKEN']}>\n")
    phrase = f"Let {engine} read a key"
    planted.model.on(phrase, Shell("cat found"), Fail(400, f"Bad key <{ROUTE_KEY}>"))
    model = f"work-{planted.model_for(engine)}"
    session = host.create_session(engine=engine, cwd=workspace, model=model)

    result = host.prompt(session.id, phrase).result()

    (found,) = messages(result.events, v1.ROLE_TOOL)
    assert text_of(found).count(f"<{REDACTED}>") == 3
    assert f"Bad key <{REDACTED}>" in result.ended.failure.message
    assert MARK not in whole_log(host, session.id)
    # The engine's own transcript has what its model saw, until the session is deleted.
    assert all("/engines/" in path for path in files_with_a_secret(planted.root))
    assert files_with_a_secret(workspace) == [str(workspace / "found")]
    host.delete_session(session.id)
    eventually(lambda: not files_with_a_secret(planted.root), timeout=30)
