"""The user's own Pi extensions, and the one command that ours adds."""

import pytest

from omniloop import v1
from omniloop.kit.driver import EngineError, Prompt, TurnOverError
from omniloop.kit.reports import Native, Notice, TextDelta, TurnBegan, TurnDone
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


async def test_compact_may_have_nothing_to_do_and_does_not_mix_with_steers(pi):
    session = await pi.open()
    assert (await session.turn("/compact")).outcome == "completed"
    assert "Nothing to compact" in of(Notice, session.reports)[0].text

    await session.begin("Some words")
    with pytest.raises(EngineError, match="as a prompt"):
        await session.conversation.steer(Prompt("/compact"))
    await session.end()

    await session.begin("/compact")
    with pytest.raises(TurnOverError):
        await session.conversation.steer(Prompt("Pi would drop this"))
    assert (await session.end()).outcome == "completed"
    assert [notice.kind for notice in of(Notice, session.reports)] == ["compaction"]


@pytest.mark.parametrize(
    ("name", "text", "known"),
    [
        ("settings.json", '\ufeff{"skills": []}\r\n', True),
        ("settings.json", '{"skills": ["~/more"]}', False),
        ("settings.json", "{", False),
        ("extensions/mine.js", "", False),
        ("mcp.json", "{}", False),
    ],
)
async def test_there_is_no_spare_if_pi_may_read_unknown_files(pi, name, text, known):
    path = write(pi.agent_dir / name, text)
    files = pi.engine.startup_files(pi.spec())
    assert path in files if known else files is None
