import signal

import pytest

from omniloop import grammar, v1
from omniloop.testing import Cut, Fail, Gate, Reasoning, Reply, Shell, ToolCall
from tests.cli.harness import ON_CODEX, ON_FAKE, parse_lines
from tests.driver_harness import PNG
from tests.support import deltas, eventually, of_kind


@pytest.mark.engines("codex")
def test_a_pipe_gets_the_answer_alone_and_stderr_the_progress(cli, model, workspace):
    model.on(
        "look around",
        Reply(Reasoning("Hmm."), "Let me look.", Shell(r"printf 'out\033]0;title\007put\n'")),
        Reply("A wrong st", Cut()),
        "All\x1b[2J clear.",
    )
    done = cli("run", *ON_CODEX, "look", "around")
    assert done.stdout == "All\\x1b[2J clear.\n"
    for progress in (
        cli.sessions()[0].id,
        "Hmm.",
        "Let me look.",
        "● Run printf",
        "discarded",
        "✓",
    ):
        assert progress in done.stderr
    assert "  │ out\\x1b]0;title\\x07put\n" in done.stderr
    assert "\x1b" not in done.stderr
    assert cli.sessions()[0].cwd == str(workspace)


def test_a_terminal_gets_text_as_it_streams_and_a_spinner_while_it_waits(cli, tmp_path):
    thinking, writing = tmp_path / "thinking", tmp_path / "writing"
    steps = f"wait {thinking}; partial First half,; wait {writing}; say  second\x1b[2J half."
    run = cli.start("run", *ON_FAKE, steps, at_terminal=True)
    run.expect("Waiting for the model")
    thinking.touch()
    run.expect("First half,")
    writing.touch()
    assert "\nFirst half, second\\x1b[2J half.\n\n✓ The turn completed." in run.wait().screen
    assert "Waiting" not in run.screen
    assert "\x1b[2J" not in run.out


@pytest.mark.engines("codex")
def test_a_prompt_from_stdin_with_an_image_as_json(cli, model, workspace):
    script = model.on("what is this", "A dot\x1b.")
    (workspace / "dot.png").write_bytes(PNG)
    stdin = "\ufeffpicture?\r\n".encode()
    done = cli("run", *ON_CODEX, "-i", "dot.png", "--json", "what is this", "-", stdin=stdin)
    events = parse_lines(v1.Event, done.stdout)
    grammar.check_log(events)
    assert of_kind(events, "message")[0].content[0].text == "what is this\n\npicture?"
    assert "".join(deltas(events)) == "A dot\x1b."
    assert len(script.requests[0].images) == 1
    assert "\x1b" not in done.stdout
    assert done.stderr == ""


@pytest.mark.engines("codex")
def test_options_make_a_session_and_then_change_it(cli, model, client, workspace):
    script = model.on("and again", "Again.")
    options = ("--sandbox", "Workspace-Write", "--instructions", "Be terse.", "--title", "Mine")
    session_id = cli("new", *ON_CODEX, *options, "--trust-workspace").stdout.strip()
    cli("run", "-s", session_id[:10], "-e", "codex", "--cwd", ".", "--effort", "high", "and again")
    session = client.get_session(session_id)
    assert (session.title, session.reasoning_effort) == ("Mine", "high")
    assert session.permissions.sandbox == v1.SANDBOX_MODE_WORKSPACE_WRITE
    assert session.permissions.trust_workspace
    assert "Be terse." in script.requests[0].text
    assert "runs on codex" in cli.error("run", "-s", session_id, "-e", "pi", "hello")
    assert str(workspace) in cli.error("run", "-s", session_id, "--cwd", "..", "hello")


@pytest.mark.parametrize(
    ("reply", "status", "words"),
    [(Fail(401, "Key revoked"), 3, "Key revoked"), (Reply("Lo", finish="max_tokens"), 5, "limit")],
)
@pytest.mark.engines("codex")
def test_the_status_says_how_the_turn_ended(cli, model, reply, status, words):
    model.on("end badly", reply)
    assert words in cli("run", *ON_CODEX, "--json", "end badly", status=status).stderr


def test_ctrl_c_cancels_the_turn(cli):
    run = cli.start("run", *ON_FAKE, "partial So far; hang", at_terminal=True)
    run.expect("So far")
    run.process.send_signal(signal.SIGINT)
    assert "The turn was cancelled." in run.wait(130).screen
    assert not cli.sessions()[0].running_turn_id


@pytest.mark.engines("codex")
def test_sigterm_leaves_the_turn_running_for_others_to_steer_and_watch(cli, model):
    gate = Gate()
    model.on("carry on alone", Reply("So far", gate))
    model.on("change course", "Course changed.")
    run = cli.start("run", *ON_CODEX, "carry on alone")
    gate.wait_reached()
    run.process.terminate()
    run.wait(143)
    session = cli.sessions()[0]
    watch = cli.start("watch", session.id, "--follow")
    cli("steer", session.id, "change course")
    gate.open()
    watch.expect("The turn completed.")
    watch.process.send_signal(signal.SIGINT)
    assert "> change course\n\nCourse changed.\n" in watch.wait(130).out


def test_cancel_stops_another_commands_turn(cli):
    run = cli.start("run", *ON_FAKE, "hang")
    run.expect("Session ")
    assert cli("cancel", cli.sessions()[0].id).stderr == "Cancelled 1 turn.\n"
    run.wait(4)


def touching(model, phrase, *paths):
    steps = [Shell(f"touch {path}", escalate=True) for path in paths]
    return model.on(phrase, *steps, "Finished.")


@pytest.mark.engines("codex")
def test_approvals_are_asked_at_a_terminal_and_outlive_the_router(own, model, workspace):
    script = touching(model, "touch three files", "one", "two", "three")
    run = own.start(
        "run", *ON_CODEX, "--approvals", "ask", at_terminal=True, stdin=b"touch three files"
    )
    eventually(lambda: run.out.count("Allow?") == 1)
    own.system.kill("router")
    run.expect("Reconnecting")
    run.type("Yes\n")
    own.system.start("router")
    eventually(lambda: run.out.count("Allow?") == 2)
    run.type("yes, but later\n")
    eventually(lambda: run.out.count("Allow?") == 3)
    run.type("y")
    own("respond", own.sessions()[0].id, "--refuse", "--message", "From elsewhere")
    screen = run.wait().screen
    assert [path.name for path in workspace.iterdir()] == ["one"]
    assert "refused: yes, but later" in screen
    assert "refused: From elsewhere" in screen
    assert screen.count("Finished.") == 1
    assert len(script.requests) == 4


def test_with_no_terminal_an_approval_is_refused_or_left_to_a_program(cli):
    unattended = cli("run", *ON_FAKE, "--approvals=ask", "ask")
    assert (unattended.stdout, "no terminal" in unattended.stderr) == ("refused\n", True)
    run = cli.start("run", *ON_FAKE, "--approvals=ask", "--json", "ask")
    run.expect("interactionRequested")
    session_id = parse_lines(v1.Event, run.out)[0].session_id
    assert "waits for an approval" in cli.error("respond", session_id, "--answer", "1")
    cli("respond", session_id, "--allow")
    assert deltas(parse_lines(v1.Event, run.wait().out)) == ["allowed"]


@pytest.mark.engines("claude-code")
def test_questions_are_asked_at_a_terminal(cli, model):
    choices = [{"label": label, "description": "A colour"} for label in ("Red", "Blue")]
    questions = [
        {"question": text, "header": "Paint", "multiSelect": False, "options": choices}
        for text in ("Walls?", "Doors?")
    ]
    script = model.on("paint it", ToolCall("AskUserQuestion", {"questions": questions}), "Noted.")
    on_claude = ("-e", "claude-code", "-m", "anthropic/claude-sonnet-4-5")
    run = cli.start("run", *on_claude, "--approvals", "ask", "paint it", at_terminal=True)
    run.expect("Answer 1")
    run.type("2\nmauve\n")
    assert "? (2/2) Doors?\n  │ 1. Red  A colour\n" in run.wait().screen
    assert '"Walls?"="Blue", "Doors?"="mauve"' in script.requests[1].tool_results[0]
