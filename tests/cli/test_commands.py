import re
import socket
import subprocess
import sys

import pytest

from omniloop import v1
from omniloop.install import PI_VERSION, find_pi
from omniloop.install.programs import NODE, find
from tests.cli.harness import OMNILOOP, ON_FAKE, parse_lines


@pytest.fixture
def session(cli, client, workspace):
    options = {"model": "completions/gpt-4.1", "title": "Counting\x1b[2J\nsheep"}
    session = client.create_session(engine="fake", cwd=workspace, **options)
    assert client.prompt(session.id, "tool 0; say Counted.").result().completed
    return session


def test_show_and_watch_tell_the_same_story(cli, client, session):
    shown, watched = cli("show", session.id).stdout, cli("watch", session.id).stdout
    assert re.search(r"Title +Counting\\x1b\[2J sheep\nEngine +fake\n", shown)
    assert "● Run true\n  │ done\n\nCounted.\n" in watched
    assert shown.endswith(f"\n\n{watched}")
    assert (
        cli.json(v1.Event, "watch", session.id, "--after", "3") == [*client.watch(session.id)][3:]
    )
    first, _, rest = cli("show", session.id, "--json").stdout.partition("\n")
    assert parse_lines(v1.Session, f"{first}\n") == [client.get_session(session.id)]
    assert parse_lines(v1.Message, rest) == list(client.list_messages(session.id))


def test_forking_listing_and_deleting(cli, session):
    fork = cli("fork", session.id).stdout.strip()
    (child,) = cli.json(v1.Session, "new", "--parent", session.id)
    assert (child.engine, child.cwd) == ("fake", session.cwd)
    assert [s.id for s in cli.json(v1.Session, "sessions", "--parent", session.id)] == [
        child.id,
        fork,
    ]
    listed = cli("sessions", "-n", "2")
    assert re.fullmatch(
        rf"SESSION .*\n{child.id} .*\n{fork}  fake +idle +just now  \(fork\) Counting\\x1b.*\n",
        listed.stdout,
    )
    assert "--limit 0" in listed.stderr
    assert "'mistyped'" in cli.error("rm", fork, "mistyped")
    cli("rm", fork, f" {child.id[:12].upper()} ", fork)
    assert [left.id for left in cli.sessions()] == [session.id]


@pytest.mark.engines("codex", "in-process", "pi")
def test_what_there_is_to_choose_from(cli, client, workspace):
    engines = cli("engines").stdout
    assert re.search(r"^codex +Codex +[\d.]+ +\d+ +ready$", engines, re.MULTILINE)
    assert re.search(r"^in-process \(default\) +DeepSeek", engines, re.MULTILINE)
    assert re.search(
        r"^responses/gpt-5.5 +openai-responses +.*codex, in-process, pi +[\d,]+ +[\d./]+$",
        cli("models").stdout,
        re.MULTILINE,
    )
    (workspace / "AGENTS.md").write_text("Be kind.")
    commands = cli("commands", client.create_session(engine="codex", cwd=workspace).id).stdout
    assert re.search(r"^/compact +builtin", commands, re.MULTILINE)
    assert re.search(rf"^project +{workspace}/AGENTS.md$", commands, re.MULTILINE)


def test_settings_decide_what_a_new_session_gets(own):
    assert "The in-process service is not running" in own.error("new")
    changed = own("settings", *ON_FAKE, "--hide-picker").stdout
    assert re.fullmatch(r".* fake\n.* completions/gpt-4.1\n.* hidden\n", changed)
    (session,) = own.json(v1.Session, "new")
    assert (session.engine, session.model) == ("fake", "completions/gpt-4.1")
    assert own.json(v1.Settings, "settings", "-m", "") == [v1.Settings(default_engine="fake")]


@pytest.mark.engines("codex")
def test_doctor_shows_versions_sandboxes_routes_and_fixes(own, model):
    own.system.write_config(
        '[providers.keyless]\napi = "openai-responses"\napi_key_env = "UNSET_KEY"\n'
        f'base_url = "{model.url}"\nmodels = ["any"]\n'
    )
    report = own("doctor", status=1).stdout
    general, _, codex, dsh, _, verdict = (" ".join(s.split()) for s in report.split("\n\n"))
    assert re.search(r"Problem Route keyless: .*UNSET_KEY", general)
    assert 'set network = ["registries"] and hide_credentials = true' in general
    assert re.search(r"Version ([\d.]+) \(tested with \1\) Sandbox bubblewrap", codex)
    assert f"Route responses {model.url}/v1 " in codex
    assert f"Route anthropic {model.url} " in codex
    assert "Route keyless not used" in codex
    assert dsh.endswith("is not running. Fix omniloop up")
    assert verdict == "Found 4 problems."


def test_a_router_elsewhere_is_reached_by_its_address_and_token(cli, system, session, tmp_path):
    elsewhere = {"OMNILOOP_HOME": str(tmp_path / "empty"), "OMNILOOP_ADDRESS": system.address}
    assert "No token" in cli.error("sessions", env=elsewhere)
    token = cli("token").stdout
    assert session.id in cli("sessions", env={**elsewhere, "OMNILOOP_TOKEN": token}).stdout
    engine_token = cli("token", "--engine").stdout
    assert "token is missing or wrong" in cli.error(
        "sessions", env={**elsewhere, "OMNILOOP_TOKEN": engine_token}
    )
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        assert "No router answers" in cli.error("run", "hello", env={"OMNILOOP_ADDRESS": address})


@pytest.mark.parametrize(
    ("args", "stdin", "status", "words"),
    [
        (["sesions"], b"", 2, "'sessions'"),
        (["run", "--sandbox", "none", "hi"], b"", 2, "read-only"),
        (["run", " "], b"", 2, "The prompt is empty"),
        (["run"], "hi".encode("utf-16"), 1, "not UTF-8"),
        (["run", "-"], b"x" * 1_000_001, 1, "longer than 1,000,000 bytes"),
        (["run", "-e", "co\x1bdex", "hi"], b"", 1, "Choose from: claude-code, codex"),
        (["run", "-e", "fake", "-m", "nowhere/gpt", "hi"], b"", 1, "nowhere"),
        (["run", *ON_FAKE, "--cwd", "missing", "hi"], b"", 1, "work/missing"),
        (["run", *ON_FAKE, "-i", sys.executable, "hi"], b"", 1, sys.executable),
        (["show", "\udcff"], b"", 1, "not UTF-8"),
        (["restart", "codex"], b"", 1, "`omniloop up` is not running"),
    ],
    ids=lambda value: " ".join(map(ascii, value[:3])) if isinstance(value, list) else "",
)
def test_a_mistake_gets_one_line_and_leaves_nothing(cli, args, stdin, status, words):
    assert words in cli.error(*args, stdin=stdin, status=status)
    assert cli.sessions() == []


def test_output_that_nobody_reads_ends_the_command_quietly(cli, session):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(
        [OMNILOOP, "watch", "-f", session.id], env=cli.system.env, **pipes
    ) as watch:
        watch.stdout.close()
        assert watch.stderr.read() == b""
    assert watch.returncode == 141


def test_listing_sessions_imports_nothing_heavy(cli, session):
    imported = cli.as_process("sessions", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    modules = set(re.findall(r"\| +([\w.]+)$", imported, re.MULTILINE))
    heavy = {"aiohttp", "msgspec", "opentelemetry", "psutil", "rich.console", "structlog"}
    assert "grpc" in modules
    assert not modules & {*heavy, "importlib.metadata", "omniloop.cli.render"}


@pytest.mark.engines("pi")
def test_install_says_so_when_all_is_there(cli):
    assert cli("install", "pi").stdout == f"Pi {PI_VERSION} is installed.\n"
    assert cli("install", "sandbox").stdout == "The sandbox tools are installed.\n"


@pytest.mark.engines("pi")
def test_only_install_sandbox_fails_for_want_of_the_sandbox_tools(bare_environment, tmp_path):
    """There Pi is in place, and PATH has Node but no bubblewrap and nothing to fetch it with."""
    cli, pi = find_pi(), bare_environment / "share" / "omniloop" / "pi"
    pi.parent.mkdir(parents=True)
    pi.symlink_to(next(folder for folder in cli.parents if folder.name == PI_VERSION).parent)
    (tmp_path / "node").symlink_to(find(NODE))

    def install(what):
        command = [bare_environment / "bin" / "python", OMNILOOP, "install", what]
        env = {"PATH": str(tmp_path), "HOME": str(tmp_path)}
        return subprocess.run(command, env=env, capture_output=True, text=True, check=False)

    for what, status, label in (("pi", 0, "Warning"), ("sandbox", 1, "Error")):
        done = install(what)
        assert done.returncode == status
        assert re.fullmatch(rf"{label}: .*apt install bubblewrap.*\n", done.stderr)
