"""The main job: one prompt, one schema, on each real engine."""

import json
from concurrent.futures import ThreadPoolExecutor

from omniloop import v1
from omniloop.testing import Gate, Reasoning, Reply, Shell, Text
from tests.support import deltas, messages, of_kind, text_of


def read_until(turn, text):
    """Reads a turn until this much of its answer has streamed."""
    seen = ""
    while text not in seen:
        seen += next(turn).chunk.text_delta


def test_a_tool_using_answer_streams_in_one_schema(
    system, client, model, engine, new_session, phrase, workspace
):
    script = model.on(
        phrase,
        Reply(Reasoning(["I will ", "look."]), "Looking.", Shell("echo made > f.txt; cat f.txt")),
        Reply(Text(["It says ", "made."])),
    )
    session_id = new_session(sandbox="workspace-write")

    result = client.prompt(session_id, phrase).result()

    assert result.completed, result.ended
    assert (workspace / "f.txt").read_text() == "made\n"
    prompt, first, tool, last = result.messages
    assert (prompt.role, text_of(prompt)) == (v1.ROLE_USER, phrase)
    assert [block.WhichOneof("kind") for block in first.content] == [
        "reasoning",
        "text",
        "tool_call",
    ]
    call = first.content[2].tool_call
    assert (call.kind, call.title) == (v1.TOOL_KIND_SHELL, "echo made > f.txt; cat f.txt")
    assert json.loads("".join(deltas(result.events, "tool_call_delta"))) == json.loads(
        call.arguments
    )
    assert "".join(deltas(result.events, "reasoning_delta")) == "I will look."
    assert (tool.tool_call_id, tool.is_error) == (call.id, False)
    assert "made" in text_of(tool)
    assert (text_of(last), last.finish_reason) == ("It says made.", v1.FINISH_REASON_STOP)
    route, name = system.model_for(engine).split("/")
    assert last.source == v1.Source(kind="model", provider=route, model=name)
    assert result.usage.output_tokens == script.billed.output
    assert list(client.list_messages(session_id)) == result.messages
    logged = [event for event in client.watch(session_id) if event.turn_id]
    assert logged == result.events


def test_text_is_live_and_a_cancel_keeps_it(client, model, new_session, phrase):
    script = model.on(phrase, Reply("So far, ", Gate(), "never said"))
    model.on(f"{phrase} again", "Here again.")
    session_id = new_session()
    turn = client.prompt(session_id, phrase)
    read_until(turn, "So far, ")

    assert client.cancel(session_id) == [turn.id]

    result = turn.result()
    assert result.ended.reason == v1.TURN_END_REASON_CANCELLED
    (cut,) = messages(result.events, v1.ROLE_ASSISTANT)
    assert (text_of(cut), cut.interrupted) == ("So far, ", True)
    script.requests[0].wait_hung_up()
    assert client.prompt(session_id, f"{phrase} again").result().text == "Here again."


def test_the_output_limit_is_its_own_reason(client, model, new_session, phrase):
    model.on(phrase, Reply("And so on", finish="max_tokens"))

    result = client.prompt(new_session(), phrase).result()

    assert result.ended.reason == v1.TURN_END_REASON_MAX_TOKENS
    assert result.text == "And so on"


def test_all_engines_run_at_once_and_resume_natively_after_a_full_restart(
    start_system, engines, model, phrase, workspace
):
    system = start_system(engines)
    gates = {engine: Gate() for engine in engines}
    for engine, gate in gates.items():
        model.on(f"{phrase} {engine}", Reply("I am ", gate, engine))
    later = model.on("And now?", "Still here.")
    with system.client() as client:
        sessions = {
            engine: client.create_session(
                engine=engine, cwd=workspace, model=system.model_for(engine)
            ).id
            for engine in engines
        }
        turns = {e: client.prompt(sessions[e], f"{phrase} {e}") for e in engines}
        for gate in gates.values():
            gate.wait_reached()
        for engine, gate in gates.items():
            gate.open()
            assert turns[engine].result().text == f"I am {engine}"

    with ThreadPoolExecutor() as pool:
        list(pool.map(system.stop, engines))
    system.stop("router")
    for service in (*engines, "router"):
        system.start(service, wait=False)
    system.wait_ready()

    with system.client() as client:
        for engine, session_id in sessions.items():
            result = client.prompt(session_id, "And now?").result()
            assert result.text == "Still here.", result.ended
            assert not of_kind(result.events, "native")
            *earlier, newest = later.requests[-1].messages
            assert [m.text for m in earlier if m.role == "assistant"] == [f"I am {engine}"]
            assert any(f"{phrase} {engine}" in m.text for m in earlier if m.role == "user")
            assert phrase not in newest.text
            assert client.get_session(session_id).engine == engine


def test_an_open_session_follows_a_workspace_that_was_made_anew(
    client, model, new_session, workspace, phrase
):
    model.on(phrase, Shell("touch made"), "Done.")
    session_id = new_session(sandbox="workspace-write")
    client.prompt(session_id, "Hello").result()

    workspace.rename(workspace.with_name("old"))
    workspace.mkdir()

    assert client.prompt(session_id, phrase).result().completed
    assert (workspace / "made").exists()
