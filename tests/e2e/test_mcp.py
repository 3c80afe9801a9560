"""A session can name MCP servers from the router's config."""

import json
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from omniloop import v1
from omniloop.failures import Code
from omniloop.service.status import Reason
from omniloop.testing import CallTool, LocalSystem
from tests import processes
from tests.e2e.held_turns import assert_gone
from tests.support import messages, of_kind, read_up_to, refused, text_of

pytestmark = pytest.mark.xdist_group("mcp")

SERVER = str(Path(__file__).parents[1] / "mcp_server.py")
COMMAND = [sys.executable, "-I", SERVER]
SECRETS = {"NOTES_PASSPHRASE": "made-up-phrase", "WEB_BEARER": "made-up-bearer"}


@pytest.fixture(scope="module")
def url():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        fd = listener.fileno()
        with subprocess.Popen([*COMMAND, "--fd", str(fd)], pass_fds=[fd], env={}) as server:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
            server.kill()


@pytest.fixture(scope="module")
def system(tmp_path_factory, model, url, engines):
    config = f"""
        [mcp_servers.notes]
        command = {json.dumps(COMMAND)}
        pass_env = ["NOTES_PASSPHRASE"]
        [mcp_servers.web]
        url = "{url}/mcp"
        api_key_env = "WEB_BEARER"
        [mcp_servers.hasty]
        url = "{url}/mcp"
        timeout_seconds = 0.2
        [mcp_servers.free]
        command = {json.dumps(COMMAND)}
        unconfined = true
        [mcp_servers.slow]
        command = {json.dumps(COMMAND)}
        unconfined = true
        timeout_seconds = 3
        [mcp_servers.blabbing]
        command = ["sh", "-c", "echo Bad key $NOTES_PASSPHRASE >&2"]
        pass_env = ["NOTES_PASSPHRASE"]
        [mcp_servers.missing]
        command = ["no-such-program"]
        [mcp_servers.astray]
        url = "{url}/elsewhere"
        [mcp_servers.keyless]
        url = "{url}/mcp"
        api_key_env = "UNSET_KEY"
    """
    with LocalSystem(tmp_path_factory.mktemp("mcp"), model, engines, config, SECRETS) as system:
        yield system


def servers_of(system, engine):
    return processes.with_argument(processes.descendants(system.pid(engine)), SERVER)


def test_stdio_and_http_servers_work_confined_and_keep_their_secrets(
    system, client, model, new_session, engine, phrase, workspace
):
    session_id = new_session(mcp_servers=["notes", "web"])
    script = model.on(
        phrase,
        CallTool("add", {"a": 2, "b": 3}, "notes"),
        CallTool("add", {"a": 4, "b": 5}, "web"),
        CallTool("art_draw", server="notes"),
        CallTool("write", {"path": str(workspace / "file")}, "notes"),
        CallTool("credentials", server="notes"),
        CallTool("credentials", server="web"),
        "Done",
    )

    result = client.prompt(session_id, phrase).result()

    assert result.text == "Done", result.ended
    five, nine, picture, denied, *credentials = messages(result.events, v1.ROLE_TOOL)
    assert (text_of(five), text_of(nine)) == ("The sum is 5", "The sum is 9")
    assert any(block.HasField("image") for block in picture.content)
    assert len(script.requests[-1].images) == 1
    assert (denied.is_error, "Cannot write" in text_of(denied)) == (True, True)
    assert not (workspace / "file").exists()
    for said, secret in zip(credentials, SECRETS.values(), strict=True):
        assert secret[::-1] in text_of(said)
        assert secret not in str(result.events) + script.requests[-1].text + system.log(engine)
    assert not of_kind(result.events, "native")
    assert not of_kind(result.events, "interaction_requested")

    model.on(f"{phrase} hang", CallTool("hang", server="notes"))
    turn = client.prompt(session_id, f"{phrase} hang")
    next(event for event in turn if event.message.role == v1.ROLE_ASSISTANT)
    client.cancel(session_id)
    assert read_up_to(turn, "turn_ended").reason == v1.TURN_END_REASON_CANCELLED
    running = servers_of(system, engine)
    assert running
    client.delete_session(session_id)
    assert_gone(running)


@pytest.mark.parametrize("engine", ["pi"])
def test_a_server_that_hangs_or_dies_costs_one_call(client, model, new_session, phrase, workspace):
    session_id = new_session(mcp_servers=["hasty", "free"])
    model.on(
        phrase,
        CallTool("hang", server="hasty"),
        CallTool("die", server="free"),
        CallTool("write", {"path": "file"}, "free"),
        "Done",
    )

    late, dead, wrote = messages(client.prompt(session_id, phrase).result().events, v1.ROLE_TOOL)

    assert (late.is_error, dead.is_error, wrote.is_error) == (True, True, False)
    assert "no result in 0.2 s" in text_of(late)
    assert "exited with status 7" in text_of(dead)
    assert (workspace / "file").exists()


@pytest.mark.parametrize("engine", ["pi"])
def test_a_server_is_restarted_only_if_it_no_longer_answers(client, model, new_session, phrase):
    session_id = new_session(mcp_servers=["slow"])
    # A call's time includes the new start, which on a busy machine takes more than one.
    names = ("pid", "hang", "pid", "freeze", *["pid"] * 4)
    model.on(phrase, *(CallTool(name, server="slow") for name in names), "Done")

    first, _, second, *_, third = messages(
        client.prompt(session_id, phrase).result().events, v1.ROLE_TOOL
    )

    assert int(text_of(first)) == int(text_of(second)) != int(text_of(third))


@pytest.mark.parametrize("engine", ["pi"])
def test_a_server_that_cannot_be_used_says_why(system, client, new_session, phrase):
    problems = {each.name: each.problem.message for each in client.list_mcp_servers()}
    assert {name for name, problem in problems.items() if problem} == {"keyless"}
    with refused(Reason.MCP_UNAVAILABLE, "$UNSET_KEY"):
        new_session(mcp_servers=["keyless"])
    with refused(Reason.UNKNOWN_MCP_SERVER, "notes, web"):
        new_session(mcp_servers=["nope"])
    for name, words in (
        ("missing", "no-such-program"),
        ("astray", "HTTP 404"),
        ("blabbing", "Bad key [redacted]"),
    ):
        failure = client.prompt(new_session(mcp_servers=[name]), phrase).result().ended.failure
        assert failure.code == Code.MCP_UNAVAILABLE
        assert name in failure.message
        assert words in failure.message
    assert SECRETS["NOTES_PASSPHRASE"] not in system.log("pi")


@pytest.mark.parametrize("engine", ["pi"])
def test_no_server_outlives_its_engine_service(system, client, new_session, engine, phrase):
    client.prompt(new_session(mcp_servers=["free"]), phrase).result()
    running = servers_of(system, engine)
    assert running

    system.kill(engine)

    assert_gone(running)
    system.start(engine)
