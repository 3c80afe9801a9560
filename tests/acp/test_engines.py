"""`omniloop acp` on each real engine, under two clients that we did not write."""

import json
import shlex
import subprocess
from pathlib import Path

import pytest

from omniloop.install.programs import NODE, find
from omniloop.testing import EditFile, ReadFile, Reasoning, Reply, Shell
from tests.acp.editor import editor_on
from tests.cli.harness import OMNILOOP
from tests.driver_harness import write
from tests.router.in_process import until

ACPX = Path(__file__).parents[2] / "node_modules/acpx/dist/cli.js"


@pytest.fixture(autouse=True)
def _delete_the_sessions(client, workspace):
    yield
    for session in list(client.list_sessions(cwd=workspace)):
        client.delete_session(session.id)


async def test_an_edit_is_approved_and_shown_as_a_diff(system, model, engine, workspace, phrase):
    write(path := workspace / "a.txt", "one\ntwo\n")
    for folder in (".claude", ".agents"):
        write(
            workspace / folder / "skills/tidy/SKILL.md",
            "---\nname: tidy\ndescription: Tidies\n---\nDo",
        )
    escalated = Shell("touch ran", escalate=True)
    model.on(phrase, ReadFile(path), escalated, Reply(Reasoning("Hm."), "Ran."))
    model.on(f"then {phrase}", ReadFile(path), EditFile(path, "two", "three"), "Edited.")
    async with editor_on(system, "-e", engine, "-m", system.model_for(engine)) as editor:
        thread = await editor.new(workspace)
        (listed,) = await until(lambda: editor.of_kind("available_commands_update"))
        assert "tidy" in [
            command.name.removeprefix("skill:") for command in listed.available_commands
        ]

        editor.picks.append("remember")
        assert await editor.say(thread, phrase) == "end_turn"
        assert (editor.text(), (workspace / "ran").exists()) == ("Ran.", True)
        assert "Hm." in editor.text("agent_thought_chunk")
        assert editor.asked[0][0].tool_call_id == editor.of_kind("tool_call")[-1].tool_call_id
        assert editor.of_kind("usage_update")[-1].used == 120

        await editor.choose(thread, permissions="workspace-write", effort="high")
        await editor.say(thread, f"then {phrase}")
    (diff,) = editor.of_kind("tool_call_update")[-1].content
    assert (diff.path, path.read_text()) == (str(path), "one\nthree\n")
    assert diff.old_text.replace("two", "three") == diff.new_text != diff.old_text


@pytest.mark.engines("codex")
def test_acpx_holds_a_conversation(system, model, workspace, phrase):
    def acpx(*words):
        agent = shlex.join([str(OMNILOOP), "acp", "-e", "codex", "-m", system.model_for("codex")])
        command = [
            find(NODE),
            ACPX,
            "--agent",
            agent,
            "--approve-all",
            "--ttl",
            "60",
            "--format",
            "json",
        ]
        done = subprocess.run(
            [*command, *words], env=system.env, cwd=workspace, capture_output=True, check=False
        )
        assert done.returncode == 0, (done.stdout[-2000:] + done.stderr).decode()
        lines = map(json.loads, done.stdout.splitlines())
        return [line.get("params", {}).get("update", line) for line in lines]

    def said(updates):
        chunks = (it for it in updates if it.get("sessionUpdate") == "agent_message_chunk")
        return "".join(chunk["content"]["text"] for chunk in chunks)

    model.on(phrase, Shell("touch made", escalate=True), "Made.")
    again = model.on(f"again {phrase}", "Again.")
    acpx("sessions", "new")
    try:
        assert said(acpx("prompt", phrase)) == "Made."
        acpx("set", "effort", "high")
        assert said(acpx("prompt", f"again {phrase}")).endswith("Again.")
    finally:
        acpx("sessions", "close")
    assert (workspace / "made").exists()
    assert "Made." in [message.text for message in again.requests[0].messages]
    assert again.requests[0].body["reasoning"]["effort"] == "high"
