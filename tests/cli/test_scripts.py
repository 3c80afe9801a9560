"""The command line as scripts use it, and as a person sets it up."""

import json
import os
import subprocess

import pytest
from markdown_it import MarkdownIt

from omniloop import v1
from omniloop.cli import piped_input
from omniloop.client.transfer import ended_events
from omniloop.testing import Shell, WriteFile
from tests.cli.harness import OMNILOOP, ON_FAKE
from tests.systems import fake_config

RUN = f"{OMNILOOP} run {' '.join(ON_FAKE)}"
PNG = b"\x89PNG\r\n\x1a\n" + bytes(30)


def shell(cli, script, **options):
    place = {"cwd": cli.cwd, "env": cli.system.env, "text": True, "capture_output": True}
    return subprocess.run(["bash", "-ec", script], check=True, **place, **options)


def test_piped_input_is_added_but_a_loop_keeps_its_lines(cli):
    loop = f'while read line; do {RUN} "$line"; done'
    script = f"""echo piped | timeout 60 {RUN} 'heard this'; printf 'a\\nb\\n' > list
        sh -c \"{RUN} 'heard file' < list; true\"; {loop} < list; cat list | {loop}"""

    done = shell(cli, script, stdin=subprocess.DEVNULL)

    assert done.stdout == "heard this\n\npiped\nheard file\n\na\nb\na\nb\na\nb\n"
    assert done.stderr.count("Stdin was not read") == 1


def test_a_silent_stdin_does_not_hang(cli, monkeypatch):
    reading, writing = os.pipe()
    with os.fdopen(reading) as stdin, os.fdopen(writing, "w"):
        monkeypatch.setattr("sys.stdin", stdin)
        monkeypatch.setattr(piped_input, "PATIENCE_SECONDS", 0.01)
        warnings = []
        assert piped_input.read_if_ours(100, warnings.append) == b""
    assert "was silent" in warnings[0]


def test_files_and_mentions_are_added(cli, workspace, tmp_path):
    (workspace / "a.txt").write_bytes(b"\xef\xbb\xbf```mine")
    (workspace / "binary").write_bytes(b"\0")
    (tmp_path / "outside").write_text("private")
    (workspace / "link").symlink_to(tmp_path / "outside")

    done = cli("run", *ON_FAKE, "say @a.txt. @link @binary @none x@a.txt", "--file", "a.txt")

    assert done.stdout.count("The file a.txt:\n````\n```mine\n````") == 2
    assert "private" not in done.stdout
    assert "@binary was not added to the prompt: it is not text." in done.stderr
    assert "mine" not in cli("run", *ON_FAKE, "say this", stdin=b"```\n+ see @a.txt").stdout
    assert "not UTF-8 text" in cli.error("run", *ON_FAKE, "--file", "binary")
    assert "Cannot read none" in cli.error("run", *ON_FAKE, "--file", "none")


def test_output_json_is_one_object_and_continue_takes_the_latest_session(cli):
    assert "none to continue" in cli.error("run", "-c", "Hello")
    older, _ = (
        cli("new", *ON_FAKE, "--sandbox", "danger-full-access").stdout.strip() for _ in "12"
    )
    cli("run", "-s", older, "Hello")

    summary = json.loads(cli("run", "-c", "--output", "json", "sh echo x > new").stdout)
    failed = json.loads(cli("run", "-c", "--output", "JSON", "fail", status=3).stdout)

    assert [summary[it] for it in ("session", "status", "text")] == [older, "completed", "status 0"]
    assert (summary["change"]["files"][0]["path"], summary["usage"]["input_tokens"]) == ("new", 10)
    assert (failed["status"], failed["failure"]["code"]) == ("failed", "SERVER")
    assert failed.keys() == summary.keys()


def test_a_refused_edit_names_the_option_that_allows_it(cli, system, model, engine, phrase):
    model.on(phrase, WriteFile("new.txt", "x"), Shell("touch other"), "Done")

    done = cli("run", "-e", engine, "-m", system.model_for(engine), phrase)

    why = "was refused, as the session is read-only. To allow it, add --sandbox workspace-write\n"
    assert done.stderr.endswith(f"The edit of new.txt {why}A write by `touch other` {why}")


def test_a_profile_fills_what_is_left_out(own):
    profiles = """[profiles.fix]
        engine = "fake"
        Approvals = "ASK"
        title = "Mine"
        label = "team=web"
        max_seconds = 0.01
        [profiles.wrong]
        sand-box = "x"
    """
    own.system.write_config(fake_config() + profiles)

    (session,) = own.json(v1.Session, "new", "--title", "Typed", "--profile", " Fix")

    assert (session.engine, session.title, session.labels) == ("fake", "Typed", {"team": "web"})
    assert session.permissions.approvals == v1.APPROVAL_POLICY_ASK
    own("run", "--profile", "fix", "hang", status=6)
    assert "Its profiles: fix, wrong" in own.error("new", "--profile", "none")
    assert "sand-box is no option" in own.error("new", "--profile", "wrong")


def test_a_real_shell_completes_sessions_and_models(cli):
    session_id = cli("new", *ON_FAKE).stdout.strip()
    script = f"""PATH={OMNILOOP.parent}:$PATH; eval "$(omniloop completion bash)"
        offer() {{ COMP_WORDS=(omniloop "$@"); COMP_CWORD=$#; COMPREPLY=()
            _omniloop_completion omniloop; echo "${{COMPREPLY[@]}}"; }}
        offer show {session_id[:6]}; offer run -m compl"""

    assert shell(cli, script).stdout == f"{session_id}\ncompletions/gpt-4.1\n"


def test_sessions_can_be_marked_found_and_summed(cli, phrase):
    cli("run", *ON_FAKE, "--label", f" test = {phrase}", f"say {phrase}; fail", status=3)
    (session,) = cli.sessions()
    cli("label", session.id, "team=web")
    cli("archive", session.id[:8])

    assert session.id not in cli("sessions").stdout
    (row,) = cli("sessions", "--search", phrase, "--state", "FAILED").stdout.splitlines()[1:]
    assert row.split()[:3] == [session.id, "fake", "failed"]
    assert cli("turns", session.id).stdout.splitlines()[1].split()[2] == "failed"
    table = cli("usage", "--by", "Label:team", "--label", f"test={phrase}").stdout.splitlines()
    assert [row.split()[:2] for row in table] == [["TEAM", "INPUT"], ["web", "10"], ["total", "10"]]
    cli("archive", "--undo", session.id)
    assert session.id in cli("sessions", "--cwd", ".", "--sort", "activity").stdout


@pytest.fixture
def exported(cli, client, workspace):
    tools = [v1.HostTool(name="tool")]
    options = {"labels": {"a": "b"}, "instructions": "Be brief", "tools": tools, "approvals": "ask"}
    session = client.create_session(
        engine="fake", cwd=workspace, sandbox="danger-full-access", trust_workspace=True, **options
    )
    text = "tool; ask; subagent; say <b>é\x1b</b> ![x](y) `<i>`"
    client.prompt(session.id, text, images=PNG, on_approval=lambda _: True).result()
    return client.get_session(session.id)


def test_an_export_reads_back_whole(cli, client, exported, workspace):
    def content(session_id):
        events = [it for it in ended_events(client, session_id) if not it.HasField("handed_off")]
        for event in events:
            event.session_id, event.seq = "", 0
            if link := event.subagent_started.session_id:
                event.subagent_started.session_id = str(content(link))
        return events

    before, lines = content(exported.id), cli("export", exported.id, "--format", "jsonl").stdout
    client.delete_session(exported.id)
    (workspace / "file").write_bytes(b"\xef\xbb\xbf" + lines.replace("\n", "\r\n\r\n").encode())

    made = client.get_session(cli("import", "file").stdout.strip())

    assert content(made.id) == before
    for name in ("title", "labels", "instructions", "tools", "create_time", "cwd", "engine"):
        assert getattr(made, name) == getattr(exported, name)
    assert made.permissions.sandbox == v1.SANDBOX_MODE_WORKSPACE_WRITE
    assert not made.permissions.trust_workspace
    assert cli("import", "-", stdin=lines.encode()).stdout.strip() == made.id
    assert "cut short" in cli.error("import", "-", stdin=lines[: lines.rindex("{")].encode())
    assert "Line 1 is not" in cli.error("import", "-", stdin=b"# Markdown")
    (subagent,) = client.list_sessions(parent_id=made.id)
    client.delete_session(made.id)
    assert subagent.relation == v1.RELATION_SUBAGENT


@pytest.mark.parametrize(
    ("reply", "is_kept"),
    [
        ("1. Run `a < b`:\n\n   ```python\n   <b>\n   ```", True),
        ("````\n```\n<b>\n```\n````", True),
        ("\\`<img src=x>`", False),
        ("```\nx\n````\n<img src=x>", False),
        ("![x](y)", False),
        ("```\nnever closed", False),
    ],
)
def test_markdown_is_kept_unless_it_would_act(cli, reply, is_kept):
    cli("run", *ON_FAKE, "--title", "<img>", f"say {reply}")

    text = cli("export", cli.sessions()[0].id).stdout

    html = MarkdownIt().render(text)
    assert (html.count("<h2>"), "<img" in html, "<b>" in html) == (2, False, False)
    assert text.endswith(f"## Assistant\n\n{reply}\n") == is_kept
