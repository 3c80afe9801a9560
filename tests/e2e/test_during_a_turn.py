"""What a host can add to a turn, and what it sees of the tools, alike on every engine."""

import subprocess

import pytest

from omniloop import v1
from omniloop.service.status import CallError, Reason
from omniloop.testing import EditFile, Gate, ReadFile, Reply, Shell, ToolCall, WriteFile
from tests.driver_harness import PNG
from tests.support import messages, of_kind, said, text_of


def calls_and_results(result):
    results = {each.tool_call_id: each for each in messages(result.events, v1.ROLE_TOOL)}
    blocks = (block for message in result.messages for block in message.content)
    return [(b.tool_call, results[b.tool_call.id]) for b in blocks if b.HasField("tool_call")]


def test_a_steer_during_a_reply_is_answered_once_in_the_same_turn(
    client, model, new_session, phrase
):
    session_id = new_session()
    model.on(phrase, Reply("Going ", gate := Gate(), "left"))
    steered = model.on(f"{phrase} right", "Going right")
    turn = client.prompt(session_id, phrase)
    gate.wait_reached()

    for _ in range(2):
        steer = client.steer(session_id, f"{phrase} right", images=[PNG], request_id=phrase)
        assert steer == turn.id
    gate.open()

    result = turn.result()
    assert (result.completed, said(result.events)) == (True, ["Going left", "Going right"])
    _, steer = messages(result.events, v1.ROLE_USER)
    assert (steer.source.kind, text_of(steer)) == ("steer", f"{phrase} right")
    [request] = steered.requests
    assert request.text.count(f"{phrase} right") == len(request.images) == 1
    assert result.usage.output_tokens == 2 * steered.billed.output
    with pytest.raises(CallError) as refusal:
        client.steer(session_id, "Too late", turn_id=turn.id)
    assert refusal.value.reason == Reason.TURN_NOT_RUNNING


def test_a_commands_output_is_live_and_a_steer_does_not_cut_it(
    client, model, new_session, phrase, workspace
):
    session_id = new_session()
    script = model.on(
        phrase, Shell("until [ -e go ]; do echo tick; sleep 0.1; done; echo the-$((40+2))"), "Done"
    )
    turn = client.prompt(session_id, phrase)
    live = next(event.tool_output for event in turn if "tick" in event.tool_output.text)

    client.steer(session_id, "Mind the heron")
    client.steer(session_id, "And the otter")
    (workspace / "go").touch()

    result = turn.result()
    [(call, output)] = calls_and_results(result)
    assert (result.text, live.tool_call_id, output.is_error) == ("Done", call.id, False)
    assert "the-42" in text_of(output)
    text = script.requests[-1].text
    assert (text.count("Mind the heron"), text.count("And the otter")) == (1, 1)
    assert text.index("the-42") < text.index("Mind the heron") < text.index("And the otter")


def test_a_cancel_drops_a_waiting_steer_and_spares_the_queue_if_it_names_its_turn(
    client, model, new_session, phrase
):
    session_id = new_session()
    model.on(f"{phrase} 0", Reply("Wait", gate := Gate()))
    scripts = [model.on(f"{phrase} {number}", f"Answer {number}") for number in (1, 2, 3)]
    steered = model.on(f"{phrase} steer", "An answer to the steer")
    running, *queued = (client.prompt(session_id, f"{phrase} {number}") for number in range(4))
    gate.wait_reached()
    session = client.get_session(session_id)
    assert session.running_turn_id == running.id
    assert session.queued_turn_ids == [turn.id for turn in queued]
    client.steer(session_id, f"{phrase} steer")

    assert client.cancel(session_id, turn_id=queued[1].id) == [queued[1].id]
    assert client.cancel(session_id, turn_id=running.id) == [running.id]

    results = [turn.result() for turn in (running, *queued)]
    assert [said(each.events) for each in results[1:]] == [["Answer 1"], [], ["Answer 3"]]
    assert {results[index].ended.reason for index in (0, 2)} == {v1.TURN_END_REASON_CANCELLED}
    assert [len(script.requests) for script in (steered, *scripts)] == [0, 1, 0, 1]
    assert "Answer 1" in scripts[2].requests[0].text
    assert f"{phrase} 2" not in scripts[2].requests[0].text


def test_images_go_both_ways_and_instructions_arrive_once(
    client, model, engine, new_session, phrase, workspace
):
    path = workspace / "dot.png"
    path.write_bytes(PNG)
    look = {
        "codex": ToolCall("view_image", {"path": str(path)}),
        "in-process": ToolCall("read_image", {"file_path": str(path)}),
    }.get(engine, ReadFile(path))
    script = model.on(phrase, look, "A dot")
    session_id = new_session(instructions="Answer in {{haiku}} only.")

    result = client.prompt(session_id, phrase, images=[PNG]).result()

    assert result.text == "A dot", result.ended
    [(call, output)] = calls_and_results(result)
    assert (call.kind, call.title, output.is_error) == (v1.TOOL_KIND_READ, str(path), False)
    given, seen = ([b.image for b in m.content if b.image.id] for m in (result.messages[0], output))
    assert [client.get_attachment(image.id) for image in given] == [PNG]
    # An engine may encode a picture anew. The log has what the model saw.
    assert [len(request.images) for request in script.requests] == [1, 2]
    shown = script.requests[1].images[1]
    assert [(i.media_type, client.get_attachment(i.id)) for i in seen] == [
        (shown.media_type, shown.data)
    ]

    assert client.prompt(session_id, images=[PNG]).result().completed
    assert len(script.requests[-1].images) == 3
    client.update_session(session_id, sandbox="workspace-write")  # This reopens it.
    assert client.prompt(session_id, "And now?").result().completed
    for request in script.requests:
        assert (
            request.system.count("Answer in {{haiku}} only.")
            == request.text.count("{{haiku}}")
            == 1
        )


def test_tools_have_common_kinds_and_an_edits_diff_applies(
    client, model, engine, new_session, phrase, workspace, tmp_path
):
    old, new = workspace / "old.txt", workspace / "new é.txt"
    before = "".join(f"line {number}\n" for number in range(20))
    old.write_text(before)
    model.on(
        phrase,
        ReadFile(old),
        EditFile(old, "line 9", "line nine\n\t-- and a half"),
        WriteFile(new, "+fresh\n\nfile\n"),
        EditFile(old, "no such line", "anything"),
        Shell("echo broken; exit 3"),
        "Done",
    )

    result = client.prompt(new_session(sandbox="workspace-write"), phrase).result()

    assert result.text == "Done", result.ended
    assert not of_kind(result.events, "native")
    steps = calls_and_results(result)
    reading = v1.TOOL_KIND_SHELL if engine == "codex" else v1.TOOL_KIND_READ
    assert [(call.kind, output.is_error) for call, output in steps] == [
        (reading, False),
        (v1.TOOL_KIND_EDIT, False),
        (v1.TOOL_KIND_EDIT, False),
        (v1.TOOL_KIND_EDIT, True),
        (v1.TOOL_KIND_SHELL, True),
    ]
    assert steps[-1][0].name == {"claude-code": "Bash", "codex": "exec_command"}.get(engine, "bash")
    assert "line 19" in text_of(steps[0][1])
    assert "broken" in text_of(steps[-1][1])
    diffs = [[b.diff for b in output.content if b.HasField("diff")] for _, output in steps]
    assert [len(each) for each in diffs] == [0, 1, 1, 0, 0]
    for (call, _), [diff], path, original in zip(
        steps[1:], diffs[1:], (old, new), (before, ""), strict=False
    ):
        assert call.title == str(workspace / diff.path) == str(path)
        assert patched(original, diff.unified_diff, tmp_path) == path.read_text() != original


def patched(text, unified_diff, folder):
    file = folder / "patched"
    file.write_text(text)
    subprocess.run(["patch", "--fuzz=0", file], input=unified_diff, text=True, check=True)
    return file.read_text()


# Codex and Pi search through their shells.
@pytest.mark.parametrize(("engine", "tool"), [("in-process", "grep"), ("claude-code", "Grep")])
def test_a_search_has_its_own_kind(client, model, new_session, phrase, workspace, tool):
    (workspace / "haystack").write_text("a needle\n")
    model.on(phrase, ToolCall(tool, {"pattern": "needle"}), "Found")

    [(call, output)] = calls_and_results(client.prompt(new_session(), phrase).result())

    assert (call.name, call.kind, call.title) == (tool, v1.TOOL_KIND_SEARCH, "needle")
    assert "haystack" in text_of(output)
