"""An agent of which omniloop knows only its table in the config."""

import sys
from pathlib import Path

import pytest

from omniloop.capabilities import Capability
from omniloop.testing import LocalSystem
from tests.support import of_kind, refused
from tests.systems import acp_config

pytestmark = [pytest.mark.heavy("It starts seven services."), pytest.mark.xdist_group("any-agent")]

PLAIN = [sys.executable, str(Path(__file__).with_name("plain_agent.py"))]
ON_A_ROUTE = """acp_api = "openai-completions"
acp_env = { BASE = "{base_url}", KEY = "Bearer {api_key}", MODEL = "{model}", STATE = "{state}" }"""
FAULTS = {
    "junk": "did not answer initialize in 3 s. It printed this, which is not ACP: Welcome!",
    "hang": "did not answer initialize in 3 s.",
    "exit": "exited with status 1: No such flag.",
}


@pytest.fixture(scope="module")
def system(tmp_path_factory, model):
    tables = {name: acp_config(name, [*PLAIN, name], "open_seconds = 9") for name in FAULTS}
    tables |= {
        name: acp_config(name, [*PLAIN, name], ON_A_ROUTE) for name in ("plain", "old", "login")
    }
    tables["absent"] = acp_config("absent", ["no-such-agent"])
    with LocalSystem(
        tmp_path_factory.mktemp("acp"), model, tables, "".join(tables.values())
    ) as system:
        yield system


@pytest.fixture
def engine():
    return "plain"


def test_an_agent_that_cannot_start_fails_alone_with_the_cause(client, workspace):
    causes = {**FAULTS, "old": "speaks version 0 of ACP", "absent": "no-such-agent was not found"}
    for engine, cause in causes.items():
        with refused("ENGINE_UNAVAILABLE", cause):
            client.create_session(engine=engine, cwd=workspace)
    session = client.create_session(engine="login", cwd=workspace)
    failure = client.prompt(session.id, "all").result().ended.failure
    assert (failure.code, "Run `plain login`" in failure.message) == ("AUTH", True)


def test_it_has_only_what_it_declares(client, new_session):
    about = next(it for it in client.list_engines() if it.id == "plain").description
    assert (about.display_name, about.runtime_version, about.enforces_limits) == (
        "Plain Agent",
        "7",
        False,
    )
    assert not {Capability.IMAGES, Capability.HOST_TOOLS, Capability.STEER} & {*about.capabilities}
    with refused("ENGINE_REFUSED", "nothing can limit their network"):
        new_session(network="none")


def test_its_whole_process_is_in_the_sandbox(system, client, new_session, workspace):
    def says(session, text):
        return client.prompt(session, text).result().text

    (system.user_home / ".netrc").write_text("password hunter2")
    reader, writer = new_session(hide_credentials=True), new_session(sandbox="workspace-write")
    assert "Read-only" in says(reader, "sh touch a")
    assert says(reader, "sh touch $STATE/a && echo kept") == "kept"
    secrets = says(reader, f"sh cat ~/.netrc {system.home}/token; echo $KEY")
    assert not any(it in secrets for it in ("hunter2", system.token, system.key("completions")))
    assert says(writer, "sh touch a && ls") == "a"
    assert says(writer, f"edit {workspace}/a") == "allow"
    assert says(reader, f"edit {workspace}/a") == "reject"


def test_its_model_calls_pass_the_relay(system, client, new_session, model, phrase):
    script = model.on(phrase, "Relayed.")
    result = client.prompt(new_session(), f"model {phrase}").result()
    assert "Relayed." in result.text
    assert script.requests[0].key == system.key("completions")
    assert (result.usage.input_tokens, result.usage.cost_usd > 0) == (100, True)


def test_one_that_dies_and_cannot_resume_goes_on_by_a_fork(client, new_session):
    session = new_session(instructions="Be brief.")
    assert client.prompt(session, "all").result().text.endswith("Be brief.\n\nall")
    assert client.prompt(session, "all").result().text == "all"
    died = client.prompt(session, "die").result()
    assert (died.ended.failure.code, "status 3" in died.ended.failure.message) == (
        "ENGINE_CRASHED",
        True,
    )
    assert [it.type for it in of_kind(died.events, "native")] == ["junk", "untranslatable"]
    assert client.prompt(session, "all").result().ended.failure.code == "NATIVE_STATE_LOST"

    fork = client.fork_session(session).id
    assert client.prompt(fork, "all").result().text.count("Be brief.") == 2
