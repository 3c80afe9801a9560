"""An engine's own subagents are linked sessions, and late work is never taken for an answer."""

import pytest

from omniloop import v1
from omniloop.capabilities import Capability
from omniloop.service.status import CallError, Reason
from omniloop.testing import Gate, Reply, Shell, Tokens, ToolCall, WriteFile
from tests.support import eventually, of_kind, said, text_of
from tests.systems import ENGINES

# The replies with which a model hands over a task, and goes on without waiting for it.
DELEGATE = {
    "in-process": lambda task: [ToolCall("subagent", {"description": "Help", "prompt": task})],
    "claude-code": lambda task: [
        ToolCall(
            "Agent",
            {
                "description": "Help",
                "subagent_type": "general-purpose",
                "prompt": task,
                "run_in_background": True,
            },
        )
    ],
    "codex": lambda task: [
        ToolCall("tool_search", {"query": "spawn agent"}),
        ToolCall("spawn_agent", {"message": task}),
    ],
}
# The call with which it leaves a command running.
BACKGROUND = {
    "in-process": lambda command: ToolCall(
        "bash", {"command": command, "description": "Wait", "run_in_background": True}
    ),
    "claude-code": lambda command: ToolCall(
        "Bash", {"command": command, "run_in_background": True}
    ),
    "codex": lambda command: ToolCall("exec_command", {"cmd": command, "yield_time_ms": 250}),
}
# These start a turn of their own when such work ends.
WAKING = ("in-process", "claude-code")


@pytest.fixture(params=DELEGATE)
def engine(request):
    return request.param


@pytest.fixture
def delegate(client, model, engine, phrase):
    """Starts a turn whose subagent gets `replies`. The parent says `last`, and then `heard`."""

    def delegate(session_id, *replies, last="Sent", heard="Heard"):
        task = f"{phrase} subtask"
        steps = [*DELEGATE[engine](task), last]
        parents = model.on(f"{phrase} delegate", *steps, heard)
        script = model.on(task, *replies)
        turn = client.prompt(session_id, f"{phrase} delegate")
        link = next(e.subagent_started for e in turn if e.HasField("subagent_started"))
        return turn, link, script, parents

    return delegate


def until_its_turn_ends(client, session_id, after_seq=0):
    events = []
    for event in client.watch(session_id, after_seq=after_seq, follow=True):
        events.append(event)
        if event.HasField("turn_ended"):
            return events
    raise AssertionError("The log ended first.")


@pytest.mark.engines(*ENGINES)
def test_these_are_all_the_engines_that_have_subagents(client):
    engines = [each for each in client.list_engines() if each.id != "fake"]
    having = {each.id for each in engines if Capability.SUBAGENTS in each.description.capabilities}
    assert having == set(DELEGATE)


def test_a_subagent_is_a_view_only_session_with_its_own_log(
    system, client, engine, new_session, delegate, phrase, workspace
):
    parent, gate = new_session(sandbox="workspace-write"), Gate()
    outside = workspace.parent / "outside"
    turn, link, script, parents = delegate(
        parent,
        Reply(
            gate, Shell(f"echo in > inside; echo out > {outside}"), usage=Tokens(input=7, output=3)
        ),
        Reply("The subagent's answer", usage=Tokens(input=11, output=5, cache_read=2)),
    )
    result = turn.result()
    assert (result.completed, result.text) == (True, "Sent")
    assert result.usage.output_tokens == parents.billed.output
    calls = {block.tool_call.id for message in result.messages for block in message.content}
    assert link.tool_call_id in calls - {""}
    assert link.title
    assert client.get_session(link.session_id).running_turn_id

    gate.open()
    events = until_its_turn_ends(client, link.session_id)

    task, working, tool, answer = of_kind(events, "message")
    assert events[0].turn_started.origin == v1.TURN_ORIGIN_ENGINE
    assert (task.source.kind, text_of(task)) == ("parent", f"{phrase} subtask")
    assert working.content[0].tool_call.kind == v1.TOOL_KIND_SHELL
    assert tool.tool_call_id == working.content[0].tool_call.id
    assert text_of(answer) == "The subagent's answer"
    assert f"{answer.source.provider}/{answer.source.model}" == system.model_for(engine)
    assert script.requests[0].key == parents.requests[0].key
    assert (workspace / "inside").exists()
    assert not outside.exists()
    child = client.get_session(link.session_id)
    assert events[-1].turn_ended.reason == v1.TURN_END_REASON_COMPLETED
    assert (child.engine, child.parent_id, child.relation) == (engine, parent, v1.RELATION_SUBAGENT)
    usage = child.usage
    assert (usage.input_tokens, usage.output_tokens, usage.cache_read_tokens) == (18, 8, 2)
    assert not of_kind([*events, *client.watch(parent)], "native")

    for call in (
        lambda: client.prompt(child.id, "Hello"),
        lambda: client.fork_session(child.id),
        lambda: client.delete_session(child.id),
    ):
        with pytest.raises(CallError) as refusal:
            call()
        assert refusal.value.reason == Reason.VIEW_ONLY
    client.delete_session(parent)
    assert child.id not in {each.id for each in client.list_sessions()}


def test_work_that_ends_between_turns_is_never_the_next_prompts_answer(
    client, model, engine, new_session, delegate, phrase
):
    parent, late, reacting = new_session(), Gate(), Gate()
    turn, link, _, _ = delegate(parent, Reply(late, "Found it"), heard=Reply(reacting, "Heard"))
    last_seq = turn.result().events[-1].seq
    script = model.on(f"{phrase} next", "The next answer")
    wakes = engine in WAKING
    late.open()
    until_its_turn_ends(client, link.session_id)
    if wakes:
        reacting.wait_reached()
        eventually(lambda: client.get_session(parent).running_turn_id)

    following = client.prompt(parent, f"{phrase} next")
    reacting.open()

    assert said(following.result().events) == ["The next answer"]
    assert "Found it" in script.requests[0].text
    log = client.watch(parent, after_seq=last_seq)
    between = [event for event in log if event.turn_id != following.id]
    assert said(between) == ["Heard"] * wakes
    origins = [started.origin for started in of_kind(between, "turn_started")]
    assert origins == [v1.TURN_ORIGIN_ENGINE] * wakes


@pytest.mark.parametrize("at_once", [True, False])
def test_work_that_ends_as_a_prompt_runs_does_not_end_its_turn_unanswered(
    client, model, new_session, delegate, phrase, at_once
):
    parent, late, thinking = new_session(), Gate(), Gate()
    turn, link, _, _ = delegate(parent, Reply(late, "Found it"))
    assert turn.result().text == "Sent"
    script = model.on(f"{phrase} next", Reply(thinking, "The next answer"), "Heard")

    if at_once:
        late.open()
    following = client.prompt(parent, f"{phrase} next")
    thinking.wait_reached()
    late.open()
    until_its_turn_ends(client, link.session_id)
    thinking.open()

    result = following.result()
    assert result.completed, result.ended
    # The engine may also tell the model of the subagent within this turn.
    assert [text for text in said(result.events) if text != "Heard"] == ["The next answer"]
    assert script.requests[0].user_text.count(f"{phrase} next") == 1


def test_a_cancel_stops_the_subagents_of_its_turn(client, model, new_session, delegate, phrase):
    parent, working, waiting = new_session(), Gate(), Gate()
    turn, link, script, _ = delegate(parent, Reply("Work", working), last=Reply(waiting))
    working.wait_reached()
    waiting.wait_reached()

    client.cancel(parent)

    assert turn.result().ended.reason == v1.TURN_END_REASON_CANCELLED
    ended = until_its_turn_ends(client, link.session_id)[-1].turn_ended
    assert ended.reason == v1.TURN_END_REASON_CANCELLED
    script.requests[0].wait_hung_up()
    model.on(f"{phrase} next", "The next answer")
    assert client.prompt(parent, f"{phrase} next").result().text == "The next answer"


@pytest.mark.parametrize("engine", ["claude-code", "codex"])  # dsh's subagents cannot ask.
def test_a_subagent_that_outlives_the_turn_asks_in_its_own_log(
    client, new_session, delegate, workspace
):
    parent, gate = new_session(approvals="ask"), Gate()
    turn, link, _, _ = delegate(parent, Reply(gate, WriteFile(workspace / "a", "b\n")), "Written")
    assert turn.result().completed
    gate.open()

    events = client.watch(link.session_id, follow=True)
    asked = next(e.interaction_requested for e in events if e.HasField("interaction_requested"))
    assert not (workspace / "a").exists()
    client.respond(link.session_id, asked.id, allow=True)

    until_its_turn_ends(client, link.session_id)
    assert (workspace / "a").read_text() == "b\n"


def test_a_command_that_ends_between_turns_is_logged_at_once_and_survives_a_cancel(
    client, model, engine, new_session, phrase, workspace
):
    session_id = new_session(sandbox="workspace-write")
    command = "until [ -e go ]; do sleep 0.05; done; touch finished"
    model.on(f"{phrase} start", BACKGROUND[engine](command), "Started")
    assert client.prompt(session_id, f"{phrase} start").result().text == "Started"
    model.on(f"{phrase} hang", Reply(gate := Gate()), "Heard")
    cancelled = client.prompt(session_id, f"{phrase} hang")
    gate.wait_reached()
    client.cancel(session_id)
    last_seq = cancelled.result().events[-1].seq

    (workspace / "go").touch()

    def notices():
        return of_kind(client.watch(session_id, after_seq=last_seq), "notice")

    assert [notice.kind for notice in eventually(notices)] == ["background"]
    assert (workspace / "finished").exists()
    if engine in WAKING:
        assert said(until_its_turn_ends(client, session_id, last_seq)) == ["Heard"]
