"""`omniloop import-dsh` on homes that dsh itself wrote."""

import json
import shutil
from contextlib import closing
from pathlib import Path

import pytest

from engine_inprocess.runtime import executable
from omniloop import v1
from omniloop.failures import Code
from tests.cli.harness import InProcessCli
from tests.driver_harness import PNG, write
from tests.dsh_import.record import KEY, TASKS, write_home
from tests.e2e.test_hand_off import context_lines
from tests.support import of_kind, text_of
from tests.systems import ENGINES, SharedSystem

pytestmark = pytest.mark.xdist_group("dsh-import")

OLDER_HOME = Path(__file__).with_name("homes") / "0.1.5rc1"


@pytest.fixture(scope="module")
def system(tmp_path_factory, model):
    with SharedSystem(tmp_path_factory.mktemp("import"), model, []) as system:
        yield system


@pytest.fixture
def cli(system, client, workspace):
    with closing(InProcessCli(system, workspace)) as cli:
        yield cli
    system.write_config()
    for session in list(client.list_sessions()):
        if session.relation != v1.RELATION_SUBAGENT:
            client.delete_session(session.id)


@pytest.fixture
def older_home(tmp_path):
    return shutil.copytree(OLDER_HOME, tmp_path / "dsh")


def snapshot(folder):
    return {p: (p.stat().st_mtime_ns, p.is_file() and p.read_bytes()) for p in folder.rglob("*")}


def by_title(client):
    return {session.title: session for session in client.list_sessions()}


def assert_whole(client):
    looked, tried = (by_title(client)[task] for task in TASKS)
    (helper,) = client.list_sessions(parent_id=looked.id)
    assert helper.relation == v1.RELATION_SUBAGENT
    assert text_of(list(client.list_messages(helper.id))[1]) == "Green"
    prompt, reply, printed, _, picture, _, _, answer, *_ = client.list_messages(looked.id)
    assert (text_of(prompt), text_of(answer)) == (TASKS[0], "It is a green dot.")
    musing, _, call = reply.content
    assert musing.reasoning == "Private musing"
    assert (call.tool_call.kind, call.tool_call.title) == (v1.TOOL_KIND_SHELL, "cat key.txt")
    assert (reply.source.provider, reply.source.model) == ("work", "gpt-4.1")
    assert (printed.tool_call_id, text_of(printed)) == (call.tool_call.id, "[redacted]")
    assert client.get_attachment(picture.content[-1].image.id) == PNG
    events = list(client.watch(looked.id))
    assert of_kind(events, "turn_ended")[0].usage.output_tokens == 80
    assert 0 <= events[0].time.seconds - looked.create_time.seconds < 60
    assert looked.update_time == events[-2].time
    (ended,) = of_kind(client.watch(tried.id), "turn_ended")
    assert ended.failure.code == Code.AUTH


@pytest.mark.engines("in-process")
def test_a_home_of_the_pinned_release_is_only_read_and_goes_on_with_its_own_key(
    cli, system, client, model, phrase, tmp_path
):
    home = write_home(executable(), tmp_path, model)
    assert not (home / "settings.yaml").exists()  # dsh has moved the route to its profile.
    before, config = snapshot(home), (system.home / "omniloop.toml").read_text()

    rehearsal = cli("import-dsh", "--dry-run", home).stdout
    assert ("1 to import." in rehearsal, "3 to import." in rehearsal) == (True, True)
    assert (by_title(client), (system.home / "omniloop.toml").read_text()) == ({}, config)

    assert "3 imported." in cli("import-dsh", env={"DSH_HOME": str(home)}).stdout
    again = cli("import-dsh", home).stdout

    assert ("1 there already." in again, "3 there already." in again) == (True, True)
    assert snapshot(home) == before
    assert_whole(client)
    script = model.on(phrase, "Still green")
    session = by_title(client)[TASKS[0]]
    assert (session.engine, session.cwd) == ("in-process", str(tmp_path / "project"))
    assert cli("run", "-s", session.id, phrase).stdout == "Still green\n"
    assert (script.requests[0].key, script.requests[0].model) == (KEY, "gpt-4.1")
    assert context_lines(script.requests[0])[0] == {"role": "user", "text": TASKS[0]}
    ours = [path for path in system.home.glob("*") if path.is_file()]
    assert not any(KEY.encode() in path.read_bytes() for path in ours)


@pytest.mark.parametrize("engine", ENGINES[1:])
def test_an_older_home_goes_on_on_the_engine_in_each_record(
    cli, system, client, model, engine, phrase, workspace, older_home
):
    for number, log in enumerate(sorted(older_home.glob("sessions/*/*/session.v3*"))):
        name = log.parent.name
        beside, apart = Path(f"{log}.loop-engine.json"), older_home / f"loop-engine/{name}.json"
        write(apart if number % 2 else beside, json.dumps({"engine": engine, "sessionId": name}))

    cli("import-dsh", older_home, "--cwd", workspace)

    assert_whole(client)
    assert {session.engine for session in client.list_sessions()} == {engine}
    script = model.on(phrase, "Still green")
    session = by_title(client)[TASKS[0]]
    assert session.model == "work/gpt-4.1"
    client.update_session(session.id, model=system.model_for(engine))
    assert client.prompt(session.id, phrase).result().text == "Still green"
    assert context_lines(script.requests[0])[-1]["text"] == "It is a green dot."


@pytest.mark.engines("in-process")
def test_what_is_skipped_is_listed_with_its_cause(cli, client, workspace, older_home):
    report = cli("import-dsh", older_home).stdout
    assert (report.count("Name one for it with --cwd."), "3 skipped." in report) == (2, True)
    assert "the subagent of a session that was not imported" in report

    first, second = older_home.glob("sessions/*/session-*/session.v3*")
    record = write(Path(f"{first}.loop-engine.json"), '{"engine": "cod')
    write(older_home / "sessions/elsewhere/\x1b[2Jnew/session.v9.jsonl", '{"id": "new"}\n')
    report = cli("import-dsh", older_home, "--cwd", workspace).stdout

    assert f"Its engine record, {record}, is damaged." in report
    assert "does not begin as a dsh log does" in report
    assert "\x1b" not in report
    imported = {session.import_id for session in client.list_sessions()}
    assert f"dsh:{second.parent.name}" in imported
    assert f"dsh:{first.parent.name}" not in imported
    assert "not a dsh home" in cli.error("import-dsh", workspace)
