"""Whatever a translator reports, the events keep the grammar and the size limits."""

from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from omniloop import v1
from omniloop.content.text import CUT_MARK
from omniloop.failures import Code
from omniloop.kit import reports
from omniloop.kit.events.outbox import Outbox
from omniloop.kit.events.session_log import SessionLog
from omniloop.kit.redaction import Redactor
from omniloop.limits import MAX_BATCH_BYTES, MAX_EVENT_BYTES, MAX_LIVE_OUTPUT_BYTES, MIB
from tests.support import deltas, messages, of_kind, text_of, translated_events, translated_logs

texts = st.text(st.sampled_from("ab \0é\ud83d\ude00"), max_size=3)
keys = st.integers(0, 1)
ids = st.sampled_from(["", "one", "two", "\ud800"])
plain_reports = st.one_of(
    st.builds(reports.TextDelta, keys, texts),
    st.builds(reports.ReasoningDelta, keys, texts),
    st.builds(reports.ToolCallDelta, keys, texts, ids, texts),
    st.builds(reports.TextDone, keys, texts, st.booleans()),
    st.builds(reports.ToolCallDone, keys, ids, texts, texts, st.integers(0, 5), texts),
    st.builds(reports.ReplyDone, texts, st.booleans(), st.booleans()),
    st.builds(reports.ReplyDiscarded, texts),
    st.just(reports.Billed(v1.Usage(output_tokens=1))),
    st.builds(reports.ToolOutput, ids, texts),
    st.builds(reports.ToolResult, ids, st.lists(texts | st.builds(reports.Diff, texts, texts))),
    st.builds(reports.EngineText, texts),
    st.builds(reports.Notice, st.just("warning"), texts),
    st.builds(reports.Native, texts, texts),
    st.just(reports.TurnBegan()),
    st.builds(reports.TurnDone, st.just("completed"), texts),
    st.builds(reports.TurnFailed, st.just(Code.SERVER), texts),
    st.builds(reports.SubagentBegan, ids, ids, texts, texts, st.none() | ids),
)


@settings(max_examples=300)
@given(st.lists(plain_reports | st.builds(reports.InSubagent, ids, plain_reports), max_size=30))
def test_any_reports_make_sound_logs(batch):
    own, *subagents = logs = translated_logs(batch)

    linked = {link.session_id for log in logs for link in of_kind(log, "subagent_started")}
    assert linked == {log[0].session_id for log in subagents}
    assert own[0].HasField("turn_started")


@given(st.text(st.sampled_from("a\0é😀")), st.lists(st.integers(0, 40)))
def test_text_cut_anywhere_even_inside_a_surrogate_pair_arrives_whole(text, cuts):
    encoded = text.encode("utf-16-le")
    units = [
        encoded[at : at + 2].decode("utf-16-le", "surrogatepass")
        for at in range(0, len(encoded), 2)
    ]
    edges = [0, *sorted(cuts), len(units)]
    pieces = ["".join(units[start:end]) for start, end in pairwise(edges)]

    events = translated_events(reports.TextDelta(0, piece) for piece in pieces)

    assert "".join(deltas(events)) == text


def test_what_is_too_large_is_cut_with_a_mark():
    huge = "é" * 10 * MIB
    events = translated_events(
        [
            reports.ToolCallDone(0, "call", "run", "{}"),
            reports.TextDelta(1, huge),
            reports.ReplyDone(),
            reports.ToolOutput("call", huge),
            reports.ToolResult("call", [huge, reports.Diff("a", huge)]),
            reports.Native("novel", huge),
            reports.Notice("plan", huge),
            reports.TurnFailed(Code.SERVER, huge),
        ]
    )

    assert max(event.ByteSize() for event in events) <= MAX_EVENT_BYTES
    for message in of_kind(events, "message"):
        assert message.truncated
        assert text_of(message).endswith(CUT_MARK)
    assert of_kind(events, "tool_output")[0].truncated
    assert of_kind(events, "native")[0].truncated
    assert of_kind(events, "notice")[0].text.endswith(CUT_MARK)
    assert events[-1].turn_ended.failure.message.endswith(CUT_MARK)


def test_endless_live_output_stops_at_its_limit_and_the_result_still_comes():
    redraws = [reports.ToolOutput("call", "\r#")] * 50_000
    call = reports.ToolCallDone(0, "call", "run", "{}")

    events = translated_events([call, *redraws, reports.ToolResult("call", ["Done."])])

    assert sum(piece.ByteSize() for piece in of_kind(events, "tool_output")) < MAX_LIVE_OUTPUT_BYTES
    assert of_kind(events, "tool_output")[-1].truncated
    assert text_of(messages(events, v1.ROLE_TOOL)[0]) == "Done."


async def test_deltas_that_wait_go_as_one_and_batches_are_bounded():
    outbox = Outbox()
    log = SessionLog("session", outbox, Redactor(), lambda event: None)
    log.main.begin("turn", v1.TURN_ORIGIN_PROMPT)
    for word in ("a", "b", "c"):
        log.apply(reports.TextDelta(0, word))
    assert deltas(entry.event for entry in outbox.batch()) == ["abc"]

    outbox.acknowledge(outbox.end)
    outbox.changed.clear()
    log.apply(reports.TextDelta(0, "d"))
    assert outbox.batch() == []
    await outbox.changed.wait()
    assert deltas(entry.event for entry in outbox.batch()) == ["d"]

    outbox.acknowledge(outbox.end)
    for _ in range(200):
        log.apply(reports.Notice("plan", "x" * 10_000))

    assert v1.AttachResponse(entries=outbox.batch()).ByteSize() > MAX_BATCH_BYTES - 20_000
    assert v1.AttachResponse(entries=outbox.batch()).ByteSize() < MAX_BATCH_BYTES + 20_000


@pytest.mark.parametrize("native_id", ["", "same"])
@pytest.mark.parametrize("between", [[], [reports.ReplyDone()]], ids=["one reply", "two replies"])
def test_calls_with_one_id_each_get_their_own_result_in_order(native_id, between):
    events = translated_events(
        [
            reports.ToolCallDone(0, native_id, "first", "{}"),
            *between,
            reports.ToolCallDone(1, native_id, "second", "{}"),
            reports.ReplyDone(),
            *(reports.ToolOutput(native_id, "1"), reports.ToolResult(native_id, ["one"])),
            *(reports.ToolOutput(native_id, "2"), reports.ToolResult(native_id, ["two"])),
        ]
    )

    replies = messages(events, v1.ROLE_ASSISTANT)
    first, second = (block.tool_call.id for reply in replies for block in reply.content)
    results = [(each.tool_call_id, text_of(each)) for each in messages(events, v1.ROLE_TOOL)]
    assert results == [(first, "one"), (second, "two")]
    assert [output.tool_call_id for output in of_kind(events, "tool_output")] == [first, second]


def test_a_session_forgets_old_subagents_but_never_one_that_runs():
    log = SessionLog("session", Outbox(), Redactor(), lambda event: None)
    log.apply(reports.SubagentBegan("endless", "", "", ""))
    for number in range(1200):
        log.apply(reports.SubagentBegan(str(number), "", "", ""))
        log.apply(reports.InSubagent(str(number), reports.TurnDone()))

    assert list(log.subagents) == ["endless", *map(str, range(201, 1200))]
