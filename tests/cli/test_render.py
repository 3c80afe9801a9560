"""The renderer, on events that no engine can be made to produce on demand."""

import json
import re
import unicodedata
from io import StringIO

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from omniloop import v1
from omniloop.cli.ask import read_answer
from omniloop.cli.render import PipeRenderer, Renderer
from omniloop.cli.screen import Screen

COMPLETED = v1.Event(turn_ended={"reason": v1.TURN_END_REASON_COMPLETED})
SHELL, READ, EDIT = v1.TOOL_KIND_SHELL, v1.TOOL_KIND_READ, v1.TOOL_KIND_EDIT


def draw(*events, kind=Renderer, colour=False, verbose=False):
    """The progress and the answer."""
    progress, answer = StringIO(), StringIO()
    with Screen(colour=colour) as screen:
        renderer = kind(screen, progress, "/repo", answer=answer, verbose=verbose)
        for event in events:
            renderer.show(event)
    return progress.getvalue(), answer.getvalue()


def lines(*events, **options):
    return draw(*events, **options)[0].splitlines()


def streaming(message_id, *deltas):
    yield v1.Event(chunk={"message_id": message_id, "block_start": {"type": v1.BLOCK_TYPE_TEXT}})
    for delta in deltas:
        yield v1.Event(chunk={"message_id": message_id, "text_delta": delta})


def said(message_id, *blocks):
    return v1.Event(message={"id": message_id, "role": v1.ROLE_ASSISTANT, "content": blocks})


def streamed(message_id, *deltas):
    yield from streaming(message_id, *deltas)
    yield v1.Event(chunk={"message_id": message_id, "block_end": {"text": "".join(deltas)}})
    yield said(message_id, {"text": "".join(deltas)})


def call(call_id, kind, title, **more):
    return said(call_id, {"tool_call": {"id": call_id, "kind": kind, "title": title, **more}})


def output(call_id, text):
    return v1.Event(tool_output={"tool_call_id": call_id, "text": text})


def result(call_id, *blocks, **more):
    message = {"role": v1.ROLE_TOOL, "tool_call_id": call_id, "content": blocks, **more}
    return v1.Event(message=message)


def numbered(first, last):
    return "".join(f"{number}\n" for number in range(first, last + 1))


def test_text_is_drawn_once_whether_or_not_it_streamed():
    events = [*streamed("a", "\n", "One\r", "\n", "two ", "three\n\n"), said("b", {"text": "Four"})]
    assert draw(*events)[1] == "One\ntwo three\nFour\n"


def test_a_cursor_inside_a_message_gives_the_whole_message():
    assert draw(*list(streamed("a", "One ", "two"))[2:])[1] == "One two\n"


def test_a_pipe_gets_only_the_last_words():
    progress, answer = draw(
        *streamed("a", "Let me look."),
        call("c", SHELL, "ls"),
        result("c"),
        *streaming("b", "The answer is 4"),
        v1.Event(attempt_discarded={"message_id": "b", "reason": "The stream was cut."}),
        *streamed("d", "The answer ", "is 42."),
        COMPLETED,
        kind=PipeRenderer,
    )
    assert answer == "The answer is 42.\n"
    assert progress.index("Let me look.") < progress.index("● Run ls") < progress.index("was cut")
    assert "answer is" not in progress


@pytest.mark.parametrize("live_lines", [0, 3, 10, 60, 100])
def test_long_output_keeps_its_ends_however_much_of_it_was_live(live_lines):
    live = numbered(1, live_lines)
    pieces = [output("c", live[start : start + 7]) for start in range(0, len(live), 7)]
    events = [call("c", SHELL, "seq 100"), *pieces, result("c", {"text": numbered(1, 100)})]
    kept = [*range(1, 11), "… 85 more lines", *range(96, 101)]
    assert lines(*events) == ["● Run seq 100", *(f"  │ {line}" for line in kept)]
    assert lines(*events, verbose=True)[1:] == [f"  │ {number}" for number in range(1, 101)]


def test_output_of_calls_that_overlap_is_put_under_its_own_call():
    assert lines(
        call("a", SHELL, "make"),
        call("b", v1.TOOL_KIND_OTHER, "", name="fetch", arguments='{"n":1}'),
        output("a", "\x1b[32m10%\r100%\x1b[0m\r\n"),
        result("b", {"text": "no"}, is_error=True),
        result("a", is_error=True, outcome_unknown=True),
    ) == [
        *("● Run make", '● fetch {"n":1}'),
        *("○ Run make", "  │ 100%"),
        *('○ fetch {"n":1}', "  │ no", "  └ failed"),
        *("○ Run make", "  └ outcome unknown"),
    ]


def test_a_read_is_one_line_and_an_edit_is_its_diff():
    diff = {"path": "/repo/a.py", "unified_diff": "--- a\n+++ b\n@@ -1 +1 @@\n--- x\n+y\n"}
    assert lines(
        call("r", READ, "/repo/a.py"),
        result("r", {"text": numbered(1, 30)}),
        call("e", EDIT, "a.py"),
        result("e", {"text": "The file was updated."}, {"diff": diff}),
    ) == ["● Read a.py", "● Edit a.py", "  │ @@ -1 +1 @@", "  │ --- x", "  │ +y"]


def test_an_approval_hides_nothing():
    command = "echo fine\r" + "#" * 500 + "\nrm -r src"
    arguments = json.dumps({"command": command, "escalate": True})
    approval = {"tool_name": "bash", "title": command, "arguments": arguments}
    assert lines(v1.Event(interaction_requested={"id": "i", "approval": approval})) == [
        "? bash needs approval",
        "  │ echo fine\\r" + "#" * 500,
        "  │ rm -r src",
        "  │ escalate: true",
    ]


def every_place_for(text):
    approval = {"tool_name": text, "title": text, "arguments": json.dumps({text: [text]})}
    question = {"text": text, "choices": [{"label": text, "description": text}]}
    route = dict.fromkeys(("model", "base_url", "credential", "reason"), text)
    steer = {"role": v1.ROLE_USER, "source": {"kind": "steer"}, "content": [{"text": text}]}
    return [
        v1.Event(message=steer),
        v1.Event(route_selected={"route": "native", **route}),
        *streamed("a", *text),
        said("b", {"reasoning": text}),
        call("c", v1.TOOL_KIND_OTHER, text, name=text),
        v1.Event(interaction_requested={"approval": {**approval, "reason": text}}),
        v1.Event(interaction_requested={"questions": {"questions": [question]}}),
        v1.Event(interaction_resolved={"response": {"decision": {"message": text}}}),
        v1.Event(interaction_resolved={"response": {"answers": {"answers": [{"values": [text]}]}}}),
        *(output("c", character) for character in text),
        result(
            "c",
            {"text": text},
            {"diff": {"path": text, "unified_diff": text}},
            {"image": {"media_type": text}},
        ),
        v1.Event(subagent_started={"session_id": text, "title": text}),
        v1.Event(notice={"kind": text, "text": text}),
        v1.Event(native={"type": text, "json": text}),
        v1.Event(attempt_discarded={"reason": text}),
        v1.Event(turn_ended={"failure": {"code": text, "message": text}}),
    ]


ESCAPES = ["\x1b[2J", "\x1b]52;c;aGk=\x07", "\x1b", "[8m", "\x9b1A", "\r", "\b", "\x00", "\u202e"]


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(
    st.lists(st.sampled_from([*ESCAPES, "\n"]) | st.text(max_size=3), max_size=8).map("".join),
    st.sampled_from([Renderer, PipeRenderer]),
)
def test_no_text_reaches_the_terminal_as_a_control(text, kind):
    drawn = "".join(draw(*every_place_for(text), kind=kind, verbose=True))
    assert {c for c in drawn if unicodedata.category(c) == "Cc" or c == "\u202e"} <= {"\n", "\t"}
    coloured = "".join(draw(*every_place_for(text), kind=kind, verbose=True, colour=True))
    assert re.sub(r"\x1b\[(0|1|2|3|3[1236])m", "", coloured) == drawn


@pytest.mark.parametrize(
    ("labels", "multiple", "typed", "answer"),
    [
        ("ab", False, "2", ["b"]),
        ("ab", True, "2, 1 2", ["b", "a"]),
        ("ab", False, "1 2", ["1 2"]),
        ("ab", False, "3", ["3"]),
        ("ab", True, ",", [","]),
        ("21", False, "1", ["1"]),
        ("", False, "1", ["1"]),
    ],
)
def test_a_typed_answer_is_choices_or_words(labels, multiple, typed, answer):
    question = v1.Question(choices=[{"label": label} for label in labels], multiple=multiple)
    assert read_answer(question, typed) == answer
