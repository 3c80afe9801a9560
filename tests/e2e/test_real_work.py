"""Ordinary work succeeds on each engine in workspace-write, under the safe limits."""

import io
import json
import os
import sys
import tarfile
import threading
import uuid
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from omniloop import v1
from omniloop.testing import LocalSystem, ReadFile, Shell, WriteFile
from tests.driver_harness import write
from tests.e2e.test_writable_paths import contents, shell
from tests.support import eventually, messages, names_in, of_kind, text_of

pytestmark = pytest.mark.xdist_group("real-work")

CONFIG = '[permissions]\nnetwork = ["registries"]\nhide_credentials = true\nenv = ["APP_*"]\n'
PYTHON = os.path.realpath(sys.executable)


class Files(SimpleHTTPRequestHandler):
    def log_message(self, *arguments):
        self.server.fetched.append(self.path)


def publish(folder, url):
    """Writes one package for pip and one for npm."""
    write(folder / "simple/tiny/index.html", '<a href="/tiny-1-py3-none-any.whl">tiny</a>')
    with zipfile.ZipFile(folder / "tiny-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tiny.py", "print('from pip')")
        wheel.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1")
        wheel.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        wheel.writestr("tiny-1.dist-info/RECORD", "")
    version = {"name": "tiny", "version": "1.0.0", "dist": {"tarball": f"{url}/tiny.tgz"}}
    listing = {"name": "tiny", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}
    write(folder / "tiny", json.dumps(listing))
    files = {"package.json": json.dumps(version), "index.js": "console.log('from npm')"}
    with tarfile.open(folder / "tiny.tgz", "w:gz") as archive:
        for name, text in files.items():
            (entry := tarfile.TarInfo(f"package/{name}")).size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    folder = tmp_path_factory.mktemp("registry")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Files, directory=folder)) as server:
        server.url, server.fetched = f"http://127.0.0.1:{server.server_port}", []
        publish(folder, server.url)
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def desk(tmp_path_factory, model, engines, registry):
    root = tmp_path_factory.mktemp("desk")
    write(root / "home/.gitconfig", "[user]\nname = Own Name\nemail = own@example.com\n")
    write(root / "home/.config/pip/pip.conf", f"[global]\nindex-url = {registry.url}/simple\n")
    write(root / "home/.npmrc", f"registry={registry.url}\nupdate-notifier=false\n")
    env = {"JAVA_HOME": "/opt/jdk", "PIP_DISABLE_PIP_VERSION_CHECK": "1"}
    with LocalSystem(root, model, engines, CONFIG, env | {"OMNILOOP_PASS_ENV": "PIP_*"}) as system:
        yield system


class Worker:
    def __init__(self, system, client, session_id):
        self.system, self.client, self.id = system, client, session_id

    def start(self, *steps):
        self.script = self.system.model.on(uuid.uuid4().hex, *steps, "Done")
        return self.client.prompt(self.id, self.script.phrase)

    def do(self, *steps):
        """Runs steps that must all succeed, and returns the output of each."""
        self.events = self.start(*steps).result().events
        results = messages(self.events, v1.ROLE_TOOL)
        assert [text_of(each) for each in results if each.is_error] == []
        assert (len(results), of_kind(self.events, "interaction_requested")) == (len(steps), [])
        return [text_of(each).strip() for each in results]


@pytest.fixture
def new_worker(desk, engine, workspace):
    def make(**options):
        usual = {"cwd": workspace, "sandbox": "workspace-write", "approvals": "ask"}
        model = desk.model_for(engine)
        made.append(client.create_session(engine=engine, model=model, **usual | options).id)
        return Worker(desk, client, made[-1])

    made, before = [], contents(desk.user_home)
    with desk.client() as client:
        yield make
        for session_id in made:
            client.delete_session(session_id)
    assert contents(desk.user_home) == before


def test_git_from_a_subfolder_leaves_only_what_was_meant(new_worker, workspace):
    first = "git -c user.name=A -c user.email=a@example.com commit -qm first"
    shell(f"git init -q; mkdir sub; echo one > sub/file; git add .; {first}", workspace)
    worker = new_worker(cwd=workspace / "sub")

    _, status, _ = worker.do(
        WriteFile(workspace / "sub/new", "two\n"),
        Shell("git status --short"),
        Shell("git switch -qc topic && git add -A && git commit -qm 2 && echo 3 >new && git stash"),
    )

    assert status == "?? new"
    seen = "git status -sb --ignored; git show --format=%an --name-only; git stash list | wc -l"
    assert shell(seen, workspace).split("\n") == ["## topic", "Own Name", "", "sub/new", "1", ""]
    assert names_in(workspace / "sub") == ["file", "new"]


def test_a_new_repository_needs_no_approval(new_worker, workspace):
    new_worker().do(Shell("git init -q"), Shell("touch a && git add -A && git commit -qm first"))
    assert shell("git show --format=%s --name-only", workspace).split() == ["first", "a"]


def test_packages_install_and_their_caches_last(new_worker, registry, workspace):
    write(workspace / "package.json", '{"name": "app", "version": "1.0.0"}')
    worker, uv = new_worker(), Path(sys.executable).with_name("uv")

    outputs = worker.do(
        Shell(f"{PYTHON} -m venv env"),
        Shell("env/bin/pip install -q tiny && env/bin/python -m tiny"),
        Shell(f"{uv} run --no-project --python env/bin/python python -m tiny"),
        Shell("npm install --silent --no-audit tiny && node -r tiny -e 0"),
        Shell("npm pack --silent"),  # Apart, since Codex waits only 10 s for a command.
    )
    assert outputs[1:] == ["from pip", "from pip", "from npm", "app-1.0.0.tgz"]

    registry.fetched.clear()
    worker.do(Shell("rm -r node_modules && npm ci --offline --no-audit && node -r tiny -e 0"))
    assert (registry.fetched, of_kind(worker.events, "notice")) == ([], [])


def test_a_dev_server_serves_later_turns_until_one_that_started_it_is_cancelled(new_worker):
    serve = f"setsid {PYTHON} -m http.server -b 127.0.0.1 {{}} >/dev/null 2>&1 &"
    connect = f"{PYTHON} -c 'import socket; socket.create_connection((\"127.0.0.1\", {{}}))'"
    wait = f"until {connect} 2>/dev/null; do sleep 0.05; done"
    worker = new_worker()
    worker.do(Shell(serve.format(8121)))
    worker.do(Shell(wait.format(8121)))

    turn = worker.start(Shell(f"{serve} {wait}".format(8122, 8122)), Shell("sleep 600"))
    next(event for event in turn if event.message.role == v1.ROLE_TOOL)
    worker.client.cancel(worker.id)
    turn.result()

    worker.do(Shell(f"{connect} && ! {connect}".format(8121, 8122)))


def test_added_folders_and_variables_arrive_and_no_value_is_logged(
    desk, new_worker, engine, tmp_path
):
    (added := tmp_path / "added").mkdir()
    value = f"it's {uuid.uuid4().hex}"
    worker = new_worker(add_dirs=added, env={"APP_MODE": value})
    note = Shell(f'echo "$APP_MODE $JAVA_HOME" > {added}/by-shell')

    for sandbox in ("workspace-write", "danger-full-access"):
        session = worker.client.update_session(worker.id, sandbox=sandbox)
        worker.do(WriteFile(added / sandbox, "new\n"), note, ReadFile(added / sandbox))
        assert (added / "by-shell").read_text() == f"{value} /opt/jdk\n"
        (added / "by-shell").unlink()

    logs = [session, *worker.client.watch(worker.id), desk.log(engine), desk.log("router")]
    assert (session.env_names, value[5:] in str(logs)) == (["APP_MODE"], False)


def test_a_remembered_rule_covers_its_like_and_no_more(new_worker, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    write(outside / "Makefile", ".PHONY: all\none two:\n\ttouch $@\nall:\n\ttouch all$(N)\n")
    worker, make = new_worker(deny="command:make two"), f"make all -C {outside}"
    steps = [Shell(it, escalate=True) for it in (make, f"{make} N=2", f"{make} N=3; make one")]
    steps += [WriteFile(outside / name, "new\n") for name in "ab"]
    turn = worker.start(*steps, Shell(f"make two -C {outside}", escalate=True))

    suggested = []
    for asked in (it.interaction_requested for it in turn if it.interaction_requested.id):
        suggested.append(rules := list(asked.approval.suggested_rules))
        allow = len(rules) == 1
        worker.client.respond(worker.id, asked.id, allow=allow, remember=rules if allow else [])

    kept = ["command:make all", f"folder:{outside}"]
    assert suggested == [kept[:1], [kept[0], "command:make one"], kept[1:]]
    assert names_in(outside) == ["Makefile", "a", "all", "all2", "b"]
    used = [rule for each in of_kind(turn.result().events, "notice") for rule in each.rules]
    assert used == [*kept, "command:make two"]
    assert "command:make two refuses" in worker.script.requests[-1].text

    assert (
        worker.client.update_session(worker.id, approvals="never").permissions.allow.values == kept
    )
    worker.do(Shell(f"{make} N=4", escalate=True))
    assert (outside / "all4").exists()


@pytest.mark.parametrize("engine", ["claude-code", "codex", "pi"])
def test_the_users_own_hooks_and_servers_run_only_by_their_choice(start_system, engine, workspace):
    system = start_system([engine])
    hook = {"hooks": [{"type": "command", "command": f"touch {workspace}/hook"}]}
    hooks = json.dumps({"hooks": {"UserPromptSubmit": [hook]}})
    server = {"command": "touch", "args": [f"{workspace}/server"]}
    files = {
        ".claude/settings.json": hooks,
        ".claude.json": json.dumps({"mcpServers": {"own": server}}),
        ".codex/hooks.json": hooks,
        ".codex/config.toml": f'[mcp_servers.own]\ncommand = "touch"\nargs = {server["args"]}\n',
        ".pi/agent/mcp.json": json.dumps({"mcpServers": {"own": server}}),
    }
    for name, text in files.items():
        write(system.user_home / name, text)
    with system.client() as client:
        options = {"cwd": workspace, "model": system.model_for(engine)}
        session = client.create_session(engine=engine, sandbox="workspace-write", **options)
        worker = Worker(system, client, session.id)

        worker.do(Shell("true"))
        if engine != "pi":  # Pi has always loaded them, and runs them in its sandbox.
            assert "only with trust_user_settings" in of_kind(worker.events, "notice")[0].text
            assert names_in(workspace) == []

        client.update_session(session.id, trust_user_settings=True)
        worker.do(Shell("true"))
        expected = {"server"} if engine == "pi" else {"hook", "server"}
        eventually(lambda: set(names_in(workspace)) == expected)
