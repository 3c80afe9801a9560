"""Sessions, their binding and the settings."""

import os

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from omniloop import v1
from omniloop.limits import MAX_INSTRUCTIONS_BYTES
from omniloop.service.status import Reason
from tests.support import eventually, of_kind, read_up_to, refused


def test_the_default_engine_changes_at_once_and_spares_existing_sessions(system, client, workspace):
    assert client.get_settings().default_engine == "in-process"
    client.update_settings(default_engine="fake", default_model="completions/gpt-4.1")
    first = client.create_session(cwd=workspace)

    client.update_settings(default_engine="codex", default_model="")
    system.kill("router")
    system.start("router")

    assert client.get_settings() == v1.Settings(default_engine="codex", show_engine_picker=True)
    assert client.get_session(first.id) == first
    assert (first.engine, first.model) == ("fake", "completions/gpt-4.1")
    assert client.prompt(first.id, "say hi").result().text == "hi"
    assert client.fork_session(first.id).engine == "fake"
    assert client.create_session(parent_id=first.id).engine == "fake"
    with refused(Reason.ENGINE_UNAVAILABLE, "The codex service is not running. Run: omniloop up"):
        client.create_session(cwd=workspace)
    client.update_settings(default_engine="in-process")


def test_a_new_session_has_the_safest_permissions_and_a_real_path(client, workspace, tmp_path):
    (tmp_path / "link").symlink_to(workspace)

    session = client.create_session(engine="fake", cwd=tmp_path / "link")

    assert session.cwd == str(workspace)
    assert session.permissions == v1.Permissions(
        sandbox=v1.SANDBOX_MODE_READ_ONLY, approvals=v1.APPROVAL_POLICY_NEVER, trust_workspace=False
    )


@pytest.mark.parametrize(
    ("fields", "reason", "words"),
    [
        ({"engine": "nope"}, Reason.UNKNOWN_ENGINE, "claude-code, codex, fake, in-process, pi"),
        ({"model": "nope/x"}, Reason.UNKNOWN_MODEL, "completions/gpt-4.1"),
        ({"model": "completions/x"}, Reason.UNKNOWN_MODEL, "'completions/x'"),
        ({"model": "native/--flag"}, Reason.UNKNOWN_MODEL, ""),
        ({"model": "native/a\nb"}, Reason.UNKNOWN_MODEL, ""),
        ({"cwd": ""}, Reason.BAD_WORKSPACE, "missing"),
        ({"cwd": "relative"}, Reason.BAD_WORKSPACE, "absolute"),
        ({"cwd": "/no/such/folder"}, Reason.BAD_WORKSPACE, "not a folder"),
        ({"cwd": "/\0"}, Reason.BAD_WORKSPACE, "not a folder"),
        ({"parent_id": "nope"}, Reason.SESSION_NOT_FOUND, "'nope'"),
        ({"reasoning_effort": "huge"}, Reason.INVALID_FIELD, "low, medium, high"),
        ({"reasoning_effort": "low"}, Reason.NOT_SUPPORTED, "reasoning-effort"),
        ({"permissions": {"sandbox": 9}}, Reason.INVALID_FIELD, "unknown"),
        ({"title": "x" * 1001}, Reason.INVALID_FIELD, "The limit is 1,000"),
        ({"instructions": "é" * MAX_INSTRUCTIONS_BYTES}, Reason.INVALID_FIELD, "200,000 bytes"),
    ],
)
def test_a_bad_session_is_refused_and_not_stored(client, workspace, fields, reason, words):
    before = list(client.list_sessions())
    request = v1.CreateSessionRequest(**{"engine": "fake", "cwd": str(workspace), **fields})

    with refused(reason, words):
        client.stub.CreateSession(request)

    assert list(client.list_sessions()) == before


def test_only_health_needs_no_token(system, client):
    (instance,) = next(e for e in client.list_engines() if e.id == "fake").instances
    for address, method in (
        (system.address, "/omniloop.v1.RouterService/ListEngines"),
        (instance.address, "/omniloop.v1.EngineService/Describe"),
    ):
        with grpc.insecure_channel(address) as channel:
            health = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
            assert health.status == health.SERVING
            for metadata in ((), (("authorization", "Bearer wrong"),)):
                with refused(Reason.BAD_TOKEN, "missing or wrong"):
                    channel.unary_unary(method)(b"", metadata=metadata)
    with grpc.insecure_channel(instance.address) as channel, refused(Reason.BAD_TOKEN):
        channel.unary_unary(method)(b"", metadata=(("authorization", f"Bearer {system.token}"),))


def test_pages_are_newest_first_and_hold_still_while_sessions_are_added(client, new_session):
    parent = new_session()
    children = [new_session(parent_id=parent) for _ in range(5)]
    request = v1.ListSessionsRequest(parent_id=parent, page_size=2)

    seen = []
    while True:
        page = client.stub.ListSessions(request)
        seen += [session.id for session in page.sessions]
        new_session(parent_id=parent)
        if not page.next_page_token:
            break
        request.page_token = page.next_page_token

    assert seen == children[::-1]
    with refused(Reason.INVALID_FIELD, "page_token"):
        client.stub.ListSessions(v1.ListSessionsRequest(page_token="9" * 30))
    with refused(Reason.INVALID_FIELD, "500"):
        client.stub.ListSessions(v1.ListSessionsRequest(page_size=501))


def test_an_update_changes_only_what_it_names(client, new_session):
    session_id = new_session(title="Old", approvals="ask", trust_workspace=True)

    updated = client.update_session(session_id, sandbox="workspace-write", trust_workspace=False)

    assert (updated.title, updated.model) == ("Old", "completions/gpt-4.1")
    assert updated.permissions == v1.Permissions(
        sandbox=v1.SANDBOX_MODE_WORKSPACE_WRITE,
        approvals=v1.APPROVAL_POLICY_ASK,
        trust_workspace=False,
    )
    with refused(Reason.UNKNOWN_MODEL):
        client.update_session(session_id, title="New", model="nope/x")
    assert client.get_session(session_id) == updated


def test_a_new_title_needs_no_engine(client, session):
    client.prompt(session, "subagent").result()
    (subagent,) = client.list_sessions(parent_id=session)

    assert client.update_session(subagent.id, title="Renamed").title == "Renamed"


def test_a_workspace_root_may_be_relative_to_the_config(system, new_session, configure, workspace):
    configure(f'workspace_roots = ["{os.path.relpath(workspace, system.home)}"]')

    assert new_session()
    with refused(Reason.NOT_ALLOWED, f"({workspace})"):
        new_session(cwd=workspace.parent)


def test_a_session_takes_its_title_and_totals_from_its_turns(client, session):
    client.prompt(session, "  say   one\ntwo").result()
    last = client.prompt(session, "say three; say four").result().events[-1]

    stored = client.get_session(session)

    assert (stored.title, stored.last_seq) == ("say one two", last.seq)
    assert stored.usage == v1.Usage(input_tokens=30, output_tokens=15, unpriced_tokens=45)


def test_a_fork_after_a_turn_with_no_checkpoint_says_what_the_model_lacks(client, session):
    kept = client.prompt(session, "say one")
    client.prompt(session, "fail").result()

    fork = client.fork_session(session)

    assert f"the turns after {kept.id}" in of_kind(client.watch(fork.id), "notice")[-1].text
    assert client.prompt(fork.id, "history").result().text == "say one|history"


def test_deleting_stops_the_turn_and_takes_the_subagents_but_not_the_forks(system, client, session):
    child = read_up_to(client.prompt(session, "subagent"), "subagent_started").session_id
    turn = client.prompt(session, "hang")
    read_up_to(turn, "route_selected")
    fork = client.fork_session(session)
    with refused(Reason.VIEW_ONLY, session):
        client.delete_session(child)

    client.delete_session(session)

    with refused(Reason.SESSION_NOT_FOUND, "deleted"):
        turn.result()
    for gone in (session, child):
        with refused(Reason.SESSION_NOT_FOUND):
            client.get_session(gone)
    eventually(lambda: not (system.home / "engines/fake/sessions" / session).exists())
    assert client.prompt(fork.id, "history").result().text == "subagent|history"


def test_native_state_goes_once_its_engine_is_back(system, client, session):
    client.prompt(session, "say hi").result()
    native = system.home / "engines/fake/sessions" / session
    system.stop("fake")

    client.delete_session(session)
    system.kill("router")
    assert native.exists()
    system.start("fake", wait=False)
    system.start("router")

    eventually(lambda: not native.exists())


def test_a_tightened_config_holds_for_sessions_made_before_it(client, new_session, configure):
    session_id = new_session(sandbox="workspace-write")

    configure('max_sandbox = "read-only"')
    with refused(Reason.NOT_ALLOWED, "max_sandbox"):
        client.prompt(session_id, "say hi")
    client.update_session(session_id, sandbox="read-only")
    assert client.prompt(session_id, "say hi").result().completed

    configure('workspace_roots = ["/nowhere"]')
    with refused(Reason.NOT_ALLOWED, "workspace_roots"):
        client.prompt(session_id, "say hi")


def test_a_faulty_or_missing_config_leaves_the_last_good_one(
    system, client, new_session, configure
):
    configure('max_sandbox = "read-only"')
    client.list_engines()

    for spoil in (lambda: configure("no_such_key = 1"), (system.home / "omniloop.toml").unlink):
        spoil()
        with refused(Reason.NOT_ALLOWED):
            new_session(sandbox="workspace-write")

    assert "unknown key `no_such_key`" in system.log("router")
