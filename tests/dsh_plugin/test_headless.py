"""The plugin in the real dsh, with no page. Each resume has dsh check the log that it reads."""

import json
import signal
from contextlib import closing

import pytest

from omniloop import v1
from omniloop.home.discovery import ROUTER
from omniloop.testing import EditFile, LocalSystem, ReadFile, Reasoning, Reply, Shell, Text, Tokens
from tests.cli.harness import Cli
from tests.dsh_plugin.harness import KEY, MODEL, Dsh
from tests.support import eventually
from tests.systems import fake_config

pytestmark = pytest.mark.engines("in-process")


@pytest.fixture
def dsh(system, tmp_path, workspace):
    made = Dsh(system, tmp_path, workspace)
    made.use("fake")
    return made


def test_an_engines_work_is_in_dshs_log_and_resumes_natively(
    dsh, engine, system, client, model, phrase, workspace
):
    (file := workspace / "a.txt").write_text("one\n")
    steps = (
        Reply(Reasoning("Hm."), ReadFile(file)),
        EditFile(file, "one", "two"),
        Shell("cat a.txt"),
    )
    last = Reply(Text(["It says ", "two."]), usage=Tokens(input=7, output=3, cache_read=2))
    script, again = model.on(phrase, *steps, last), model.on(f"{phrase} again", "Still two.")
    dsh.use(engine)

    # dsh's own sandbox needs a bubblewrap that the machine may lack. Pi tries that mode too.
    env = {"DSH_PERMISSION_MODE": "danger-full-access"} if engine in ("in-process", "pi") else {}
    assert dsh.run(phrase, env=env).endswith("It says two.")
    dsh.use("fake")
    assert dsh.run(f"{phrase} again", dsh.session_id) == "Still two."

    assert [call["name"] for call in dsh.events("tool/call")][1:] == ["edit", "bash"]
    _, edit, shell = dsh.events("tool/result")
    assert [(it["oldText"].strip(), it["newText"].strip()) for it in edit["meta"]["diffs"]] == [
        ("one", "two")
    ]
    assert "two" in shell["message"]["content"][0]["text"]
    assert dsh.said() == ["Hm.", "It says two.", "Still two."]
    reply = dsh.events("assistant/message")[3]
    assert reply["usage"].items() >= {"inputTokens": 7, "cacheReadTokens": 2}.items()
    assert "It says " in json.dumps(reply["stream"])
    assert any(message.tool_calls for message in again.requests[0].messages)
    assert (script.requests[0].model, script.requests[0].headers["authorization"][7:]) == (
        MODEL,
        KEY,
    )
    stored = [path for path in system.root.rglob("*") if path.is_file() and not path.is_symlink()]
    assert [
        it for it in stored if it.stat().st_size < 2**25 and KEY.encode() in it.read_bytes()
    ] == []
    if engine == "in-process":
        assert dsh.events("plugin:omniloop/binding") == []
    else:
        session = client.get_session(dsh.binding()["remoteId"])
        assert (session.engine, session.cwd) == (engine, str(workspace))
        client.delete_session(session.id)


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM], ids=["killed", "stopped"])
def test_a_turn_outlives_dsh_and_its_log_catches_up(dsh, client, workspace, how):
    with dsh.started(f"say One; tool; subagent; wait {workspace / 'go'}; say Two") as process:
        eventually(lambda: len(dsh.logs()) == 2 and "One" in dsh.said())
        process.send_signal(how)
        process.wait()
    (workspace / "go").touch()
    remote_id = dsh.binding()["remoteId"]
    assert client.attach(remote_id).result().completed
    client.prompt(remote_id, "say Three").result()

    assert dsh.run("say Four", dsh.session_id) == "Four"

    assert dsh.said() == ["One", "Two", "Three", "Four"]
    assert [text[:9] for text in dsh.heard()] == ["say One; ", "say Three", "say Four"]
    child = dsh.logs()[1].header
    assert (child.origin, child.parent_session) == ("subagent", dsh.session_id)
    assert [it["childId"] for it in dsh.events("subagent/catalog")] == [child.id]
    assert (len(dsh.said(1)), dsh.binding(1)["engine"]) == (1, "fake")


def test_dshs_modes_become_ours_and_nobody_is_there_to_approve(dsh, client):
    assert dsh.run("todo pending; ask", env={"DSH_PERMISSION_MODE": "read-only"}) == "refused"
    permissions = client.get_session(dsh.binding()["remoteId"]).permissions
    assert permissions.sandbox == v1.SANDBOX_MODE_READ_ONLY
    assert permissions.approvals == v1.APPROVAL_POLICY_ASK
    assert [it["outcome"] for it in dsh.events("approval/decided")] == ["unavailable"]
    assert dsh.events("todo/write")[0]["todos"][0]["status"] == "pending"

    assert "QUOTA" in dsh.run("fail QUOTA", dsh.session_id, status=1)
    dsh.key_file.write_text("")
    assert "goes to no other provider" in dsh.run("say No", dsh.session_id, status=1)


def test_a_fallback_says_where_it_points_and_a_workspace_cannot_name_the_router(dsh, workspace):
    (workspace / ".env").write_text("OMNILOOP_ADDRESS=127.0.0.1:1\n")
    dsh.key_file.write_text("")
    dsh.run("say One")
    dsh.run("say Two", dsh.session_id)
    (notice,) = dsh.events("command/done")
    assert notice["text"].startswith("dsh has no key for mine in MY_KEY. The engine uses ")


def test_sessions_go_on_from_the_old_plugin_and_after_removal(dsh, model, phrase):
    model.on(phrase, "The first answer.")
    later = model.on(f"{phrase} later", "The last answer.")
    dsh.use("in-process")
    dsh.run(phrase)
    log = dsh.logs()[0]
    record = json.dumps({"engine": "fake", "sessionId": log.header.id})
    log.path.with_name("session.jsonl.zstd.loop-engine.json").write_text(record)
    assert "The first answer." in dsh.run("context", log.header.id)

    dsh.use("fake")
    dsh.run("tool; say From the engine.")
    dsh.install("--remove")
    second = dsh.logs()[1].header.id
    assert dsh.run(f"{phrase} later", second) == "The last answer."
    assert any("From the engine." in message.text for message in later.requests[0].messages)
    dsh.install()
    model.on(f"{phrase} last", "Still dsh's own.")
    assert dsh.run(f"{phrase} last", second) == "Still dsh's own."


def test_it_starts_omniloop_only_for_another_engine(tmp_path, workspace, model, phrase):
    others = "".join(
        f"[engines.{it}]\nenabled = false\n" for it in ("in-process", "claude-code", "codex")
    )
    config = fake_config(router='listen = "127.0.0.1:0"') + others
    config += '[engines.gone]\nacp = ["no-such-agent"]\n[engines.pi]\nenabled = false\n'
    system = LocalSystem(tmp_path / "system", model, [], config)
    dsh, cli = Dsh(system, tmp_path, workspace), Cli(system, workspace)
    model.on(phrase, "Alone.")
    assert (dsh.run(phrase), cli.services()) == ("Alone.", {})

    with closing(cli):
        try:
            dsh.use("gone")
            assert "no-such-agent was not found" in dsh.run("say One", status=1)
            dsh.use("fake")
            assert dsh.run("say One") == "One"
            assert ROUTER in cli.services()
        finally:
            cli("down")
