"""The user's own Pi extensions, context files and commands."""

import pytest

from omniloop import v1
from omniloop.kit.driver import EngineError, Prompt, TurnOverError
from omniloop.kit.reports import Billed, Native, Notice, TextDelta, TurnBegan, TurnDone
from omniloop.testing import Gate, Reply
from tests.driver_harness import of, write

EXTENSION = """
import { writeSync } from "node:fs";
export default (pi) => {
  const command = (name, handler) => pi.registerCommand(name, { handler });
  command("sure", async (_, ctx) => ctx.ui.notify(`${await ctx.ui.confirm("Sure?", "Really")}`));
  command("relay", async (words) => pi.sendUserMessage(words));
  command("later", async (words) => void setTimeout(() => pi.sendUserMessage(words), 1000));
  command("junk", async () => void writeSync(1, 'Not JSON\\n{"type":"novel"}\\n'));
  command("wipe", async (_, ctx) => void (await ctx.newSession()));
};
"""


async def test_an_extensions_commands_dialogs_and_runs_fit_into_turns(pi):
    write(pi.agent_dir / "extensions/mine.js", EXTENSION)
    pi.model.on("Relayed", "At once")
    gate = Gate()
    script = pi.model.on("Unprompted", Reply("By itself", gate))
    pi.model.on("Meanwhile", "To the prompt")
    session = await pi.open(ask=True)

    answer = v1.Answers(answers=[v1.Answer(values=["Yes"])])
    session.response = v1.InteractionResponse(answers=answer)
    await session.turn("/sure")
    assert of(Notice, session.reports) == [Notice("background", "true")]
    assert session.asked[0][0].text == "Sure?\nReally"

    await session.turn(" /relay\nRelayed")
    assert session.texts == ["At once"]
    await session.turn("/junk")
    assert [n.type for n in of(Native, session.reports)] == ["junk", "novel"]
    assert (await session.turn("/wipe")).outcome == "completed"

    await session.turn("/later Unprompted")
    assert isinstance(session.reports[0], TurnDone)
    await session.until(TextDelta)
    assert of(TurnBegan, session.reports)
    await session.begin("Meanwhile")
    gate.open()
    await session.end()
    assert session.texts == ["By itself", "To the prompt"]
    assert not of(Native, session.reports)
    assert "Relayed" in script.requests[0].user_text


async def test_a_broken_extension_fails_the_start_with_pis_words(pi):
    write(pi.agent_dir / "extensions/broken.js", "throw new Error('Out of order')")
    with pytest.raises(EngineError, match="Out of order"):
        await pi.open()


async def test_context_and_commands_load_once_without_trust(pi):
    def skill(folder, name):
        write(folder / name / "SKILL.md", f"---\nname: {name}\ndescription: For {name}\n---\nBody")

    inner = pi.cwd / "inner"
    in_force = [
        write(pi.agent_dir / "AGENTS.md", "rule-user"),
        write(pi.cwd / "CLAUDE.md", "rule-root"),
        write(inner / "AGENTS.override.md", "rule-override"),
    ]
    write(inner / "AGENTS.md", "rule-hidden")
    write(inner / ".pi/prompts/greet.md", "Greet $1 warmly")
    skill(pi.agent_dir / "skills", "mine")
    skill(inner / ".pi/skills", "near")
    skill(pi.cwd / ".agents/skills", "far")
    script = pi.model.on("Greet Ada warmly", "Hello")
    session = await pi.open(cwd=inner, instructions="rule-session")

    commands, files = await session.conversation.inspect()
    await session.turn("/greet Ada")
    await session.turn("/greet Ada")

    assert {command.name: (command.scope, command.is_skill) for command in commands} == {
        "compact": ("builtin", False),
        "greet": ("project", False),
        "skill:mine": ("user", True),
        "skill:near": ("project", True),
        "skill:far": ("project", True),
    }
    assert [file.path for file in files] == list(map(str, in_force))
    assert [file.scope for file in files] == ["user", "project", "project"]
    text = script.requests[1].text
    for once in ("rule-user", "rule-root", "rule-override", "rule-session", "For far"):
        assert text.count(once) == 1
    assert "rule-hidden" not in text


async def test_compact_shortens_even_a_short_session_and_is_billed(pi):
    pi.model.on("Early words", "Early answer")
    summary = pi.model.on("concise checkpoint", "The gist")
    script = pi.model.on("Late words", "Late answer")
    session = await pi.open()
    await session.turn("/compact")
    (nothing_yet,) = of(Notice, session.reports)
    assert "Nothing to compact" in nothing_yet.text
    before = (await session.turn("Early words")).checkpoint

    await session.begin("/compact")
    with pytest.raises(TurnOverError):
        await session.conversation.steer(Prompt("Pi would drop this"))
    after = (await session.end()).checkpoint
    reports = session.reports
    await session.begin("Late words")
    with pytest.raises(EngineError, match="as a prompt"):
        await session.conversation.steer(Prompt("/compact"))
    await session.end()

    assert [notice.kind for notice in of(Notice, reports)] == ["compaction"]
    assert of(Billed, reports)[0].usage.input_tokens == summary.billed.input
    assert after not in ("", before)
    assert "The gist" in script.requests[0].text
    assert "Early words" not in script.requests[0].text
