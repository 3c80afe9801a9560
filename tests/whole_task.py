"""A task of several steps, with an image, an edit, a cancel and a resume, on any route."""

from typing import NamedTuple

from omniloop import v1
from omniloop.content.ids import new_id
from omniloop.testing import EditFile, Gate, ReadFile, Reasoning, Reply, Shell, Tokens
from tests.driver_harness import PNG
from tests.support import messages, of_kind, text_of

BILL = Tokens(input=1000, output=100, cache_read=400)


class Done(NamedTuple):
    selected: v1.RouteSelected
    requests: list
    """What reached the scripted model during the task, and then after the resume."""


def do_whole_task(client, model, engine, model_id, workspace):
    """Raises `AssertionError` if any part fails. `model` is the scripted one behind the route."""
    phrase, note = f"task-{new_id()[:8]}", workspace / "note.txt"
    note.write_text("draft\n")
    look = Reply(Reasoning("Look first."), "Looking.", ReadFile(note), Shell("echo $((6 * 7))"))
    steps = [look, Reply(EditFile(note, "draft\n", "final\n")), Reply("Edited.", usage=BILL)]
    task = model.on(phrase, lambda request: steps[request.step])
    endless = model.on(f"{phrase} endless", Reply("So far", Gate()))
    later = model.on(f"{phrase} later", "Still here.")
    options = {"engine": engine, "cwd": workspace, "model": model_id}
    session_id = client.create_session(**options, sandbox="workspace-write").id

    result = client.prompt(session_id, phrase, images=[PNG]).result()
    assert result.text.endswith("Edited."), result.ended
    assert note.read_text() == "final\n", "The file was not edited."
    assert [image.data for image in task.requests[-1].images] == [PNG], "The image was lost."
    assert any("42" in text_of(each) for each in messages(result.events, v1.ROLE_TOOL))
    first, _, last = messages(result.events, v1.ROLE_ASSISTANT)
    # LiteLLM ends a text only after the call that follows it.
    kinds = sorted(block.WhichOneof("kind") for block in first.content)
    assert kinds == ["reasoning", "text", "tool_call", "tool_call"], kinds
    assert first.content[0].reasoning.strip() == "Look first.", first
    assert (last.usage.input_tokens, last.usage.cache_read_tokens) == (1000, 400), last.usage
    assert 0 < last.usage.cost_usd < result.usage.cost_usd, result.usage
    assert not of_kind(result.events, "notice"), of_kind(result.events, "notice")

    cancel_in_mid_reply(client, session_id, endless.phrase)
    endless.requests[0].wait_hung_up()

    assert resume(client, session_id, later.phrase).text == "Still here."
    assert len(later.requests[0].tool_results) == 3, "The history was lost."
    client.delete_session(session_id)
    return Done(*of_kind(result.events, "route_selected"), [*task.requests, *later.requests])


def cancel_in_mid_reply(client, session_id, prompt):
    turn = client.prompt(session_id, prompt)
    next(event for event in turn if event.chunk.text_delta)
    client.cancel(session_id)
    assert turn.result().ended.reason == v1.TURN_END_REASON_CANCELLED, turn.result().ended


def resume(client, session_id, prompt):
    """A changed permission closes the agent's conversation, which then resumes from the disk."""
    client.update_session(session_id, trust_workspace=True)
    return client.prompt(session_id, prompt).result()
