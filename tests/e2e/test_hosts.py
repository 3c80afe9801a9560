"""What a host relies on to be the same on every engine, across its own restarts and deploys."""

import pytest

from omniloop import v1
from omniloop.testing import CallTool, EditFile, ReadFile, Shell, WriteFile


def calls_in(result):
    blocks = (block for message in result.messages for block in message.content)
    return [block.tool_call for block in blocks if block.HasField("tool_call")]


def test_approvals_and_calls_have_a_kind_a_command_and_real_paths(
    client, model, new_session, workspace, phrase
):
    (workspace / "link").symlink_to(workspace.parent)
    (workspace / "notes").write_text("one\ntwo\n")
    outside, asked = workspace.parent / "x.txt", []
    steps = [WriteFile(f"{workspace}/../x.txt", "new\n"), WriteFile("link/x.txt", "new\n")]
    steps += [ReadFile("notes"), EditFile("notes", "two", "2"), Shell("touch it", escalate=True)]
    model.on(phrase, *steps, "Done")

    turn = client.prompt(new_session(approvals="ask"), phrase, on_approval=asked.append)
    calls = calls_in(turn.result())

    expected = [
        *[(v1.TOOL_KIND_EDIT, "", [str(outside)])] * 2,
        (v1.TOOL_KIND_EDIT, "", [str(workspace / "notes")]),
        (v1.TOOL_KIND_SHELL, "touch it", []),
    ]
    assert [(it.kind, it.command, it.paths) for it in asked] == expected
    assert [(it.kind, it.command, it.paths) for it in (*calls[:2], *calls[3:])] == expected
    assert ("+new\n" in asked[0].diff, "-two\n+2\n" in asked[2].diff) == (True, True)
    assert (asked[3].cwd, outside.exists()) == (str(workspace), False)


def old_tool() -> str:
    """Is from the first release."""
    return "old"


def new_tool() -> str:
    """Is from the second release."""
    return "from the new tool"


@pytest.mark.parametrize("first", [[], [old_tool]], ids=["none", "one"])
def test_tools_and_instructions_change_between_turns(client, model, new_session, phrase, first):
    session_id = new_session(tools=first, instructions="Speak like a pirate.", key=phrase)
    client.prompt(session_id, "Remember the word teapot").result()
    script = model.on(phrase, CallTool("new_tool"), "Done")

    again = new_session(tools=[new_tool], instructions="Speak like a judge.", key=phrase)
    result = client.prompt(again, phrase).result()

    assert (again, result.text) == (session_id, "Done")
    said = script.requests[-1].text
    assert [it for it in ("teapot", "from the new tool", "like a judge") if it not in said] == []
    assert "like a pirate" not in said[said.rindex("like a judge") :]
    assert not any("old_tool" in name for name in script.requests[0].tools)
    fork = client.fork_session(session_id)
    script = model.on(f"fork {phrase}", CallTool("new_tool"), "Done")
    client.prompt(fork.id, f"fork {phrase}").result()
    client.delete_session(fork.id)
    assert script.requests[-1].text.count("from the new tool") == 2


def test_a_mention_adds_no_file_that_a_rule_denies(client, model, new_session, workspace, phrase):
    (workspace / "private").mkdir()
    (workspace / "private/notes").write_text("The secret word")
    script = model.on(phrase, "Done")
    session_id = new_session(deny=f"folder:{workspace}/private")

    client.prompt(session_id, f"Read @private/notes for {phrase}").result()

    assert "secret word" not in script.requests[0].text


def test_a_mentioned_file_reaches_the_model(client, model, new_session, workspace, phrase):
    (workspace / "notes.txt").write_text("The first secret word")
    (workspace / "my notes.txt").write_text("The second secret word")
    script = model.on(phrase, "Done")

    client.prompt(new_session(), f'Read @notes.txt, and @"my notes.txt" for {phrase}').result()

    assert script.requests[0].text.count("secret word") == 2
