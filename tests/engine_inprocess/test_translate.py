"""The translator, on notifications recorded from the real dsh. record.py has the scenarios."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from engine_inprocess.translate import PROMPT_SENT, Translator
from omniloop import v1
from omniloop.failures import Code
from omniloop.kit.native import translated
from omniloop.kit.reports import Native, TurnDone, TurnFailed
from tests.driver_harness import of
from tests.engine_inprocess.record import SCENARIOS, load
from tests.strategies import damaged
from tests.support import deltas, messages, of_kind, text_of, translated_events, translated_logs

RECORDED = [message for name in SCENARIOS for message in load(name)]


def notification(method, **params):
    return {"method": method, "params": {"session": "s", **params}}


def reports_of(notifications, translator=None):
    translate = (translator or Translator()).translate
    return [report for message in notifications for report in translated(translate, message)]


def log_of(name):
    return translated_events(reports_of(load(name)))


def replies(log):
    return [(text_of(m), m.interrupted) for m in messages(log, v1.ROLE_ASSISTANT)]


def notices(log):
    return [(notice.kind, notice.text) for notice in of_kind(log, "notice")]


@pytest.mark.parametrize("name", SCENARIOS)
def test_nothing_is_unknown_and_each_turn_has_a_checkpoint(name):
    logs = translated_logs(reports_of(load(name)))
    assert not [native for log in logs for native in of_kind(log, "native")]
    assert all(ended.checkpoint for ended in of_kind(logs[0], "turn_ended"))


def test_tools_have_kinds_live_output_diffs_and_images():
    log = log_of("tools")

    first, *_ = said = messages(log, v1.ROLE_ASSISTANT)
    assert deltas(log, "reasoning_delta")
    assert (first.content[0].reasoning, first.content[1].text) == ("Let me see.", "Writing.")
    assert json.loads(first.content[2].tool_call.arguments)["content"] == "old\n"
    assert (first.usage.input_tokens, first.usage.cache_read_tokens) == (10, 7)
    calls = [block.tool_call for m in said for block in m.content if block.HasField("tool_call")]
    assert [(call.name, call.kind, call.title[:8]) for call in calls] == [
        ("write", v1.TOOL_KIND_EDIT, "notes"),
        ("edit", v1.TOOL_KIND_EDIT, "notes"),
        ("bash", v1.TOOL_KIND_SHELL, "echo one"),
        ("read", v1.TOOL_KIND_READ, "missing"),
        ("read_image", v1.TOOL_KIND_READ, "dot.png"),
        ("todo_write", v1.TOOL_KIND_OTHER, ""),
    ]
    write, edit, _, _, image, _ = results = messages(log, v1.ROLE_TOOL)
    path = "/scratch/workspace/notes"
    assert [result.content[-1].diff.unified_diff for result in (write, edit)] == [
        f"--- /dev/null\n+++ {path}\n@@ -0,0 +1,1 @@\n+old\n",
        f"--- {path}\n+++ {path}\n@@ -1,1 +1,1 @@\n-old\n+new\n",
    ]
    assert [result.is_error for result in results] == [False, False, True, True, False, False]
    assert image.content[-1].image.media_type.startswith("image/")
    assert of_kind(log, "tool_output")[0].text == "one\n"
    assert notices(log) == [("plan", "[x] Look\n[ ] Leap")]


def test_a_retry_voids_the_reply_even_with_a_finished_call_in_it():
    log = log_of("retry")
    assert len(of_kind(log, "attempt_discarded")) == 1
    assert replies(log) == [("Whole", False)]
    assert not messages(log, v1.ROLE_TOOL)
    assert [kind for kind, _ in notices(log)] == ["retry"]


def test_a_failure_has_the_common_code_and_the_providers_words():
    (ended,) = of_kind(log_of("failure"), "turn_ended")
    assert ended.failure.code == Code.RATE_LIMIT
    assert "Slow down" in ended.failure.message


def test_a_reply_at_the_output_limit_loses_its_calls():
    log = log_of("max-tokens")
    (reply,) = messages(log, v1.ROLE_ASSISTANT)
    assert list(reply.content) == [v1.ContentBlock(text="Cut sh")]
    assert reply.finish_reason == v1.FINISH_REASON_MAX_TOKENS
    assert log[-1].turn_ended.reason == v1.TURN_END_REASON_MAX_TOKENS


def test_a_cancel_keeps_the_text_so_far_and_closes_the_call():
    text, tool = log_of("cancel-text"), log_of("cancel-tool")
    assert replies(text) == [("So far", True)]
    (result,) = messages(tool, v1.ROLE_TOOL)
    assert (result.is_error, result.outcome_unknown) == (True, False)
    assert {log[-1].turn_ended.reason for log in (text, tool)} == {v1.TURN_END_REASON_CANCELLED}


def test_a_subagent_has_its_own_log_and_its_end_starts_a_turn():
    translator, busy, reports = Translator(), [], []
    for message in load("subagent"):
        reports += reports_of([message], translator)
        if message["method"] == "ended":
            busy.append(translator.has_background_work)
    parent, child = translated_logs(reports)

    (link,) = of_kind(parent, "subagent_started")
    assert link.title == "Help out"
    assert link.tool_call_id == messages(parent, v1.ROLE_TOOL)[0].tool_call_id
    assert [text_of(message) for message in of_kind(child, "message")] == [
        "@task",
        "Child's answer",
    ]
    assert child[-1].turn_ended.usage.output_tokens == 4
    origins = [started.origin for started in of_kind(parent, "turn_started")]
    assert origins == [v1.TURN_ORIGIN_PROMPT, v1.TURN_ORIGIN_ENGINE]
    assert busy == [True, False]


def test_compaction_is_billed_and_its_summary_is_no_reply():
    log = log_of("compact")
    sources = [message.source.kind for message in messages(log, v1.ROLE_ASSISTANT)]
    assert sources == ["model", "engine"]
    assert [kind for kind, _ in notices(log)] == ["compaction"]
    assert log[-1].turn_ended.usage.input_tokens == 50


def test_a_turn_that_ends_before_dsh_has_the_prompt_is_not_its_answer():
    stream = [PROMPT_SENT, notification("ended", checkpoint=1), *load("retry")]
    (done,) = of(TurnDone, reports_of(stream))
    assert done.checkpoint != "1"


def test_what_a_newer_dsh_may_add_is_passed_on():
    stream = [
        notification("event", type="novel/event", data={}),
        notification("chunk", chunk={"type": "novel"}),
        notification("novel"),
    ]
    types = [native.type for native in of(Native, reports_of(stream))]
    assert types == ["novel/event", "chunk/novel", "novel"]


@settings(derandomize=True, database=None, deadline=None, max_examples=100)
@given(st.lists(st.sampled_from(RECORDED) | damaged(RECORDED), max_size=60))
def test_notifications_in_any_order_or_state_give_a_grammatical_log_that_ends(stream):
    reports = reports_of([*stream, notification("ended", checkpoint=7)])
    translated_logs(reports)
    assert isinstance(reports[-1], TurnDone | TurnFailed)
    assert reports[-1].checkpoint == "7"
