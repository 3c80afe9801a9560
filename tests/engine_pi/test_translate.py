"""The translator, on events recorded from the real Pi. record.py has the scenarios."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from engine_pi.errors import code_of
from engine_pi.tools import LiveOutput
from engine_pi.translate import Translator
from omniloop import v1
from omniloop.failures import Code
from omniloop.kit.native import translated
from omniloop.kit.reports import TurnDone, TurnFailed
from tests.engine_pi.record import SCENARIOS, load
from tests.strategies import damaged
from tests.support import messages, of_kind, translated_events

RECORDED = [event for name in SCENARIOS for event in load(name)]
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=100)


def log_of(native_events):
    translator = Translator()
    return translated_events([r for event in native_events for r in translated(translator, event)])


def replies(log):
    return [(m.content[0].text, m.interrupted) for m in messages(log, v1.ROLE_ASSISTANT)]


@pytest.mark.parametrize("name", SCENARIOS)
def test_a_run_is_one_turn_with_a_checkpoint_and_nothing_unknown(name):
    log = log_of(load(name))
    (ended,) = of_kind(log, "turn_ended")
    assert ended.checkpoint
    assert not of_kind(log, "native")


@pytest.mark.parametrize("name", ["tools-anthropic", "tools-completions"])
def test_tools_read_the_same_whether_blocks_nest_or_overlap(name):
    log = log_of(load(name))

    first, *_ = said = messages(log, v1.ROLE_ASSISTANT)
    assert (first.content[0].reasoning, first.content[1].text) == ("Let me see.", "Writing.")
    assert json.loads(first.content[2].tool_call.arguments) == {"path": "notes", "content": "old\n"}
    assert (first.usage.input_tokens, first.usage.cache_read_tokens) == (10, 7)
    assert not first.usage.HasField("cost_usd")
    calls = [block.tool_call for m in said for block in m.content if block.HasField("tool_call")]
    assert [(call.name, call.kind, call.title[:8]) for call in calls] == [
        ("write", v1.TOOL_KIND_EDIT, "notes"),
        ("edit", v1.TOOL_KIND_EDIT, "notes"),
        ("bash", v1.TOOL_KIND_SHELL, "echo one"),
        ("read", v1.TOOL_KIND_READ, "dot.png"),
        ("nonesuch", v1.TOOL_KIND_OTHER, ""),
    ]
    results = {result.tool_call_id: result for result in messages(log, v1.ROLE_TOOL)}
    write, edit, _, read, _ = in_order = [results[call.id] for call in calls]
    assert [result.is_error for result in in_order] == [False, False, True, False, True]
    assert write.content[1].diff.unified_diff.startswith("--- /dev/null\n+++ notes\n")
    assert edit.content[1].diff.unified_diff.endswith("-old\n+new\n")
    assert read.content[1].image.media_type == "image/png"
    assert [output.text for output in of_kind(log, "tool_output")] == ["one\n", "two\n"]


def test_an_attempt_that_pi_drops_is_discarded_with_its_finished_call():
    log = log_of(load("retry"))
    (discarded,) = of_kind(log, "attempt_discarded")
    assert "terminated" in discarded.reason
    assert (replies(log), messages(log, v1.ROLE_TOOL)) == ([("Whole", False)], [])
    assert [notice.kind for notice in of_kind(log, "notice")] == ["retry"]


def test_the_last_failure_ends_the_turn_and_its_text_is_kept():
    log = log_of(load("failure"))
    assert "Slow down" in of_kind(log, "notice")[0].text
    assert replies(log) == [("Half", True)]
    assert log[-1].turn_ended.failure.code == Code.TRANSPORT


def test_a_full_context_is_compacted_within_the_turn_and_billed():
    log = log_of(load("overflow"))
    assert [notice.kind for notice in of_kind(log, "notice")] == ["compaction"]
    assert replies(log)[-1] == ("After compaction", False)
    assert log[-1].turn_ended.reason == v1.TURN_END_REASON_COMPLETED
    assert log[-1].turn_ended.usage.input_tokens == 4 * 100


@pytest.mark.parametrize(
    ("name", "reason", "said"),
    [
        ("max-tokens", v1.TURN_END_REASON_MAX_TOKENS, [("Cut sh", False)]),
        ("cancel-text", v1.TURN_END_REASON_CANCELLED, [("So far", True)]),
        ("cancel-tool", v1.TURN_END_REASON_CANCELLED, [("", False)]),
    ],
)
def test_an_early_end_keeps_what_was_said(name, reason, said):
    log = log_of(load(name))
    assert (log[-1].turn_ended.reason, replies(log)) == (reason, said)


@pytest.mark.parametrize(
    ("words", "code"),
    [
        ('429: {"code":"insufficient_quota"}', Code.QUOTA),
        ("OpenAI API error (401): no such key", Code.AUTH),
        ("400 prompt is too long: 213462 tokens", Code.CONTEXT_WINDOW_EXCEEDED),
        ("Compaction failed: Summarization failed: 429 later", Code.RATE_LIMIT),
        ("ENOSPC: no space left on device, write", Code.ENGINE_ERROR),
        ("Connection error.", Code.TRANSPORT),
        ("Something new, at line 404", Code.SERVER),
    ],
)
def test_an_error_gets_its_code_from_its_words(words, code):
    assert code_of(words) == code


@seeded
@given(st.lists(st.text("y\n", min_size=1), max_size=8), st.integers(1, 6))
def test_live_output_is_whole_where_snapshots_meet_and_never_repeats(writes, window):
    live, output, shown, gap = LiveOutput(), "", "", False
    for written in writes:
        output += written
        lines = output.removesuffix("\n").split("\n")
        snapshot = {"content": [{"type": "text", "text": output}]}
        if len(lines) > window:
            gap |= written.count("\n") >= window
            snapshot["content"][0]["text"] = "\n".join(lines[-window:])
            snapshot["details"] = {"truncation": {"totalLines": len(lines), "outputLines": window}}
        shown += live.advance(snapshot)
    assert shown.count("y") <= output.count("y")
    assert gap or shown.removesuffix("\n") in (output.removesuffix("\n"), output[:-2])


@seeded
@given(st.lists(st.sampled_from(RECORDED) | damaged(RECORDED), max_size=60))
def test_events_in_any_order_or_state_give_a_grammatical_log_that_settles(events):
    translator = Translator()
    stream = [*events, {"type": "agent_settled"}]
    reports = [report for event in stream for report in translated(translator, event)]
    translated_events(reports)
    assert isinstance(reports[-1], TurnDone | TurnFailed)
    assert not translator.running


@pytest.mark.parametrize(
    ("command", "data", "running"),
    [
        ("prompt", {"disposition": "queued"}, True),
        ("prompt", {"disposition": "handled"}, False),
        ("get_state", {"isStreaming": True}, True),
        ("get_state", {"isStreaming": False}, False),
    ],
)
def test_a_response_shows_whether_a_run_is_coming(command, data, running):
    translator = Translator()
    response = {"type": "response", "id": "1", "command": command, "success": True, "data": data}
    assert (translated(translator, response), translator.running) == ([], running)
