"""The translator, on output recorded from the real Claude Code. record.py has the scenarios."""

import copy

import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine_claude.translate import Translator
from omniloop import v1
from omniloop.failures import Code
from omniloop.kit.native import translated
from omniloop.kit.reports import Billed, Native, Notice, TurnBegan, TurnDone, TurnFailed
from tests.driver_harness import of
from tests.engine_claude.record import SCENARIOS, load
from tests.strategies import damaged
from tests.support import deltas, messages, of_kind, text_of, translated_events, translated_logs

OUTPUT = [call[1] for name in SCENARIOS for call in load(name) if call[0] == "__call__"]
RESULT = next(message for message in OUTPUT if message["type"] == "result")


def replay(*names):
    translator, reports = Translator(), []
    for name in names:
        for method, *arguments in load(name):
            if method == "expect":
                reports.append(TurnBegan())  # as the kit does at a prompt
            reports += getattr(translator, method)(*arguments) or ()
    return reports


def log_of(*names):
    return translated_events(replay(*names))


def replies(log):
    return [(text_of(m), m.interrupted) for m in messages(log, v1.ROLE_ASSISTANT)]


def tokens(ended):
    return ended.usage.input_tokens, ended.usage.output_tokens


@pytest.mark.parametrize("name", SCENARIOS)
def test_all_that_was_recorded_is_understood(name):
    reports = replay(name)
    assert isinstance(reports[-1], TurnDone | TurnFailed)
    assert reports[-1].checkpoint
    assert not [native for log in translated_logs(reports) for native in of_kind(log, "native")]


def test_blocks_that_come_as_deltas_and_then_whole_are_logged_once():
    log = log_of("tools")
    first = messages(log, v1.ROLE_ASSISTANT)[0]
    assert [block.WhichOneof("kind") for block in first.content] == [
        *("reasoning", "text", "tool_call")
    ]
    assert "".join(deltas(log, "reasoning_delta")) == "Let me see."
    assert "".join(deltas(log)) == "Writing.Done"
    assert first.source.model == "claude-sonnet-4-5"
    assert first.usage == v1.Usage(
        input_tokens=10, output_tokens=5, cache_read_tokens=7, cache_write_tokens=3
    )
    assert tokens(log[-1].turn_ended) == (410, 85)


def test_calls_get_a_kind_and_a_title_and_results_their_diffs_and_images():
    log = log_of("tools")
    blocks = [block for message in messages(log, v1.ROLE_ASSISTANT) for block in message.content]
    calls = [block.tool_call for block in blocks if block.HasField("tool_call")]
    assert [(call.name, call.kind, call.title) for call in calls] == [
        ("Write", v1.TOOL_KIND_EDIT, "notes"),
        ("Edit", v1.TOOL_KIND_EDIT, "notes"),
        ("Bash", v1.TOOL_KIND_SHELL, "echo one; exit 3"),
        ("Read", v1.TOOL_KIND_READ, "dot.png"),
        ("No", v1.TOOL_KIND_OTHER, ""),
    ]
    written, edited, shell, read, unknown = messages(log, v1.ROLE_TOOL)
    assert written.content[-1].diff == v1.FileDiff(
        path="notes", unified_diff="--- /dev/null\n+++ notes\n@@ -0,0 +1 @@\n+old é\n"
    )
    assert edited.content[-1].diff.unified_diff == (
        "--- notes\n+++ notes\n@@ -1,1 +1,1 @@\n-old é\n+new\n"
    )
    assert (text_of(shell), shell.is_error, unknown.is_error) == ("Exit code 3\none", True, True)
    assert read.content[0].image.media_type == "image/png"


@pytest.mark.parametrize("name", ["cut", "overloaded"])
def test_text_of_a_retried_reply_is_discarded(name):
    log = log_of(name)
    assert len(of_kind(log, "attempt_discarded")) == 1
    assert deltas(log) == ["Void", "Whole"]
    assert replies(log) == [("Whole", False)]
    assert log[-1].turn_ended.reason == v1.TURN_END_REASON_COMPLETED


def test_a_call_that_ran_before_a_cut_is_kept_and_the_turn_completes():
    log = log_of("cut-after-call")
    assert replies(log) == [("", True), ("Whole", False)]
    assert [text_of(result) for result in messages(log, v1.ROLE_TOOL)] == ["ran"]
    assert log[-1].turn_ended.reason == v1.TURN_END_REASON_COMPLETED


@pytest.mark.parametrize(
    ("name", "code", "words", "said"),
    [
        ("wrong-key", Code.AUTH, "No such key", []),
        ("rate-limit", Code.RATE_LIMIT, "Slow down", []),
        ("error-event", Code.SERVER, "Broken", [("Half", True)]),
        ("cut-for-good", Code.TRANSPORT, "ECONNRESET", [("Half", True)]),
    ],
)
def test_a_failure_that_claude_code_calls_a_success_fails_the_turn(name, code, words, said):
    log = log_of(name)
    assert log[-1].turn_ended.failure.code == code
    assert words in log[-1].turn_ended.failure.message
    assert replies(log) == said


@pytest.mark.parametrize(
    ("name", "reason", "said"),
    [
        ("cancel", v1.TURN_END_REASON_CANCELLED, [("So far", True)]),
        ("max-tokens", v1.TURN_END_REASON_MAX_TOKENS, [("Cut sh", False)] * 4),
        ("late-steer", v1.TURN_END_REASON_COMPLETED, [("First", False), ("Second", False)]),
    ],
)
def test_a_prompt_and_its_steers_end_once(name, reason, said):
    log = log_of(name)
    assert [ended.reason for ended in of_kind(log, "turn_ended")] == [reason]
    assert replies(log) == said


def test_each_subagent_has_its_own_log_usage_and_end():
    main, child, inner = translated_logs(replay("subagents"))
    assert of_kind(main, "subagent_started")[0].session_id == child[0].session_id
    assert of_kind(child, "subagent_started")[0].session_id == inner[0].session_id
    ends = [log[-1].turn_ended for log in (main, child, inner)]
    assert [tokens(ended) for ended in ends] == [(200, 40), (18, 8), (2, 9)]
    assert [ended.failure.code for ended in ends] == ["", "", Code.SERVER]


def test_the_news_of_background_work_is_a_turn_of_its_own():
    main, child = translated_logs(replay("background"))
    origins = [started.origin for started in of_kind(main, "turn_started")]
    assert origins == [v1.TURN_ORIGIN_PROMPT, v1.TURN_ORIGIN_ENGINE]
    assert [tokens(ended) for ended in of_kind(main, "turn_ended")] == [(200, 40), (100, 20)]
    assert (replies(child), tokens(child[-1].turn_ended)) == ([("Child", False)], (7, 3))


@pytest.mark.parametrize("name", ["background", "news-in-last-reply"])
def test_that_turn_begins_before_a_host_could_prompt_and_can_be_given_up(name):
    translator = Translator()
    for method, *arguments in load(name):
        reports = list(getattr(translator, method)(*arguments) or ())
        if of(TurnBegan, reports):
            break
    assert of(Notice | TurnDone, reports), "with the news itself, or with the end of the last turn"
    assert translator.awaits_own_turn
    assert of(TurnDone, translator.stop_waiting())
    assert not translator.in_turn


def test_a_subagent_that_wakes_again_is_billed_only_for_what_is_new():
    _, child = translated_logs(replay("subagent-wakes"))
    assert [tokens(ended) for ended in of_kind(child, "turn_ended")] == [(200, 40), (7, 3)]


def test_compaction_is_billed_and_repeats_nothing():
    log = log_of("compact")
    sources = [message.source.kind for message in messages(log, v1.ROLE_ASSISTANT)]
    assert sources == ["model", "engine"]
    assert [notice.kind for notice in of_kind(log, "notice")] == ["compaction"]
    assert tokens(log[-1].turn_ended) == (100, 20)


def test_a_failed_call_takes_nothing_from_later_bills():
    assert tokens(log_of("error-event", "compact")[-1].turn_ended) == (100, 20)


def test_a_price_that_claude_code_made_up_is_left_out():
    result = copy.deepcopy(next(m for m in OUTPUT if m.get("model_usage_since_last_result")))
    assert of(Billed, Translator()(result))[0].usage.cost_usd > 0
    for model in result["model_usage_since_last_result"].values():
        model["costBasis"] = "unknown"
    assert not of(Billed, Translator()(result))[0].usage.HasField("cost_usd")


@pytest.mark.parametrize(
    ("message", "name"),
    [
        ({"type": "novel"}, "novel"),
        ({"type": "junk", "text": "Segmentation fault"}, "junk"),
        ({"type": "system", "subtype": "novel"}, "system/novel"),
        ({"type": "stream_event", "event": {"type": "novel"}}, "novel"),
        ({"type": "assistant"}, "untranslatable"),
    ],
)
def test_unknown_output_is_passed_on(message, name):
    assert [native.type for native in of(Native, translated(Translator(), message))] == [name]


@given(st.lists(st.sampled_from(OUTPUT) | damaged(OUTPUT), max_size=60))
def test_output_in_any_order_or_state_gives_a_grammatical_log_and_one_end(output):
    translator = Translator()
    translator.expect("ours")
    stream = [*output, {**RESULT, "user_message_uuids": ["ours"]}]
    reports = [report for message in stream for report in translated(translator, message)]
    translated_logs(reports)
    ends = of(TurnDone | TurnFailed | TurnBegan, reports)
    assert ends == reports[-len(ends) :]
    assert len(of(TurnDone | TurnFailed, ends)) == 1


def failure_after(*earlier, **fields):
    said = {"model": "<synthetic>", "content": [{"text": "No."}], **fields.pop("message", {})}
    error = {"type": "assistant", "uuid": "u", "message": said, **fields}
    translator = Translator()
    translator.expect("prompt")
    result = {"type": "result", "is_error": True, "result": "No.", "user_message_uuids": ["prompt"]}
    return [report for each in (*earlier, error, result) for report in translator(each)][-1]


def test_a_subscriptions_limit_is_a_quota_and_a_refusal_is_not_retryable():
    limit = {"status": "rejected", "resetsAt": 1_800_000_000, "rateLimitType": "seven_day"}
    event = {"type": "rate_limit_event", "rate_limit_info": limit}
    limited = {"error": "rate_limit", "api_error_status": 429}

    weekly = failure_after(event, **limited)

    assert (weekly.code, weekly.reset_at) == (Code.QUOTA, 1_800_000_000)
    assert failure_after(**limited).code is Code.RATE_LIMIT
    refused = failure_after(error="invalid_request", message={"stop_reason": "refusal"})
    assert refused.code is Code.REFUSAL
