"""Some providers give every tool call the same id, or none. Each call still gets its own result."""

import re

import pytest

from omniloop import v1
from omniloop.testing import CallTool, Reply, Shell, ToolCall, WriteFile
from tests.call_ids import one_call_id
from tests.support import messages, of_kind, text_of


def outcomes(events):
    """Each call in the log, in order, with its result."""
    results = {result.tool_call_id: result for result in messages(events, v1.ROLE_TOOL)}
    blocks = [block for reply in messages(events, v1.ROLE_ASSISTANT) for block in reply.content]
    return [(b.tool_call, results[b.tool_call.id]) for b in blocks if b.HasField("tool_call")]


@pytest.mark.parametrize("call_id", ["call_0", ""], ids=["repeated", "empty"])
def test_calls_with_one_id_each_get_their_own_result(
    client, model, engine, new_session, workspace, phrase, call_id
):
    def double(number: int) -> str:
        """Doubles a number."""
        return f"is-{2 * number}"

    # Where an engine runs calls side by side, the first one ends last.
    slow, failing = Shell("sleep 0.3; echo is-$((1+1))"), Shell("echo is-$((2+2)); exit 1")
    to_host = [CallTool("double", {"number": number}) for number in (3, 4)]
    model.on(
        phrase,
        Reply(slow, ToolCall("nonesuch", {}), failing),
        # Codex can wait for only one answer under each id. Its own tests cover two at once.
        *(to_host if engine == "codex" else [Reply(*to_host)]),
        Reply(WriteFile(workspace / "a", "is-10\n"), WriteFile(workspace / "b", "is-12\n")),
        "Done",
    )

    session_id = new_session(sandbox="workspace-write", tools=[double])
    with one_call_id(call_id):
        turn = client.prompt(session_id, phrase).result()

    assert turn.text == "Done", turn.ended
    logged = outcomes(turn.events)
    assert [(re.findall(r"is-(\d+)", str(result)), result.is_error) for _, result in logged] == [
        (["2"], False),
        ([], True),
        (["4"], True),
        *(([number], False) for number in ("6", "8", "10", "12")),
    ]
    assert "nonesuch" in text_of(logged[1][1])
    asked = {each.tool_call_id for each in of_kind(turn.events, "interaction_requested")}
    assert asked == {call.id for call, _ in logged[3:5]}
    assert not of_kind(turn.events, "notice")
