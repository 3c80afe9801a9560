"""The pure parts, on what the real Codex once sent. See record.py."""

import copy
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from engine_codex.drafts import DRAFT, DraftReader
from engine_codex.interleave import Interleaver
from engine_codex.rollout import Rollout
from engine_codex.tools import call_from_record
from engine_codex.translate import Translator
from omniloop import v1
from omniloop.kit.native import translated
from tests import strategies
from tests.engine_codex.record import SCENARIOS, WORKSPACE, load
from tests.support import deltas, messages, of_kind, text_of, translated_events

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=100)
RECORDED = {name: load(name) for name in SCENARIOS}
recordings = st.sampled_from(sorted(RECORDED)).map(RECORDED.get)
json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=5) | st.just("\0\ud800"),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=3,
)


def events_of(recording):
    translator = Translator()
    return translated_events([each for m in recording for each in translated(translator, m)])


def calls(events):
    replies = messages(events, v1.ROLE_ASSISTANT)
    return [b.tool_call for reply in replies for b in reply.content if b.HasField("tool_call")]


def ending(events):
    [ended] = of_kind(events, "turn_ended")
    return ended


def is_draft(message):
    return message["method"] == "rollout" and message["params"]["type"] == DRAFT


def interleaved(recording, lead):
    """The recording, merged again with the file up to `lead()` messages ahead of the pipe."""
    interleaver, merged, read = Interleaver(), [], 0
    for position, message in enumerate(recording):
        if message["method"] == "rollout":
            continue
        if message["method"].lower().endswith("delta"):
            # A thread does not read the file for these. The relay or the poll may have.
            merged += [*interleaver.merge([]), message]
            continue
        written = max(read, position + lead())
        records = [m["params"] for m in recording[read:written] if m["method"] == "rollout"]
        merged += interleaver.merge(records, message)
        read = written
    return merged


def transcript(events):
    """Each finished message, without its ids."""
    found = copy.deepcopy(of_kind(events, "message"))
    for message in found:
        message.id = message.tool_call_id = ""
        for block in message.content:
            if block.HasField("tool_call"):
                block.tool_call.id = ""
    return found


@pytest.mark.parametrize("name", RECORDED)
def test_all_that_codex_sent_is_known_and_the_turn_can_be_forked(name):
    events = events_of(RECORDED[name])
    assert not of_kind(events, "native")
    started = next(m for m in RECORDED[name] if m["method"] == "turn/started")
    assert ending(events).checkpoint == started["params"]["turn"]["id"]


@pytest.mark.parametrize(
    ("name", "names"),
    [
        ("tools-shell", ["exec_command"] * 3),
        ("tools-patch", ["apply_patch", "apply_patch", "exec_command"]),
        ("tools-script", ["apply_patch", "apply_patch", "exec_command"]),
    ],
)
def test_each_set_of_tools_gives_the_same_turn(name, names):
    events = events_of(RECORDED[name])

    assert deltas(events, "reasoning_delta")
    assert "".join(deltas(events)) == "Writing.Editing.Done."
    first = messages(events, v1.ROLE_ASSISTANT)[0]
    assert [block.WhichOneof("kind") for block in first.content] == [
        "reasoning",
        "text",
        "tool_call",
    ]
    assert first.usage == v1.Usage(
        input_tokens=10, output_tokens=5, cache_read_tokens=7, reasoning_tokens=2
    )
    assert ending(events).usage.input_tokens == 310

    write, edit, shell = acting = [call for call in calls(events) if call.name != "exec"]
    assert [call.name for call in acting] == names
    assert [call.kind for call in acting] == [*[v1.TOOL_KIND_EDIT] * 2, v1.TOOL_KIND_SHELL]
    assert write.title.endswith("notes")
    assert shell.title == "sleep 0.5; echo live; sleep 0.2; exit 3"
    results = {result.tool_call_id: result for result in messages(events, v1.ROLE_TOOL)}
    path = f"{WORKSPACE}/notes"
    assert results[write.id].content[0].diff == v1.FileDiff(
        path=path, unified_diff=f'--- /dev/null\n+++ {path}\n@@ -0,0 +1 @@\n+old "é"\n'
    )
    assert results[edit.id].content[0].diff == v1.FileDiff(
        path=path, unified_diff=f'--- {path}\n+++ {path}\n@@ -1 +1 @@\n-old "é"\n+new\n'
    )
    assert (text_of(results[shell.id]), results[shell.id].is_error) == ("live\nExit code 3", True)
    assert of_kind(events, "tool_output") == [v1.ToolOutput(tool_call_id=shell.id, text="live\n")]


def test_calls_that_have_no_item_are_logged_with_the_reason():
    events = events_of(RECORDED["refused"])

    results = {result.tool_call_id: result for result in messages(events, v1.ROLE_TOOL)}
    outcomes = [(c.name, results[c.id].is_error, text_of(results[c.id])) for c in calls(events)]
    expected = [
        ("exec_command", True, "Read-only file system"),
        ("nonesuch", True, "unsupported call"),
        ("exec_command", True, "failed to parse"),
        ("apply_patch", True, "absent"),
        ("update_plan", False, "Plan updated"),
    ]
    for (name, failed, text), (*wanted, words) in zip(outcomes, expected, strict=True):
        assert [name, failed] == wanted
        assert words in text
    assert of_kind(events, "notice") == [v1.Notice(kind="plan", text="[x] Write\n[>] Check")]


def test_a_scripts_command_that_outlives_the_turn_has_a_known_outcome():
    last = messages(events_of(RECORDED["background"]), v1.ROLE_TOOL)[-1]
    assert text_of(last) == "The command goes on in the background."
    assert not last.is_error


def test_a_retry_discards_the_text_that_codex_abandons():
    events = events_of(RECORDED["retry"])
    assert len(of_kind(events, "attempt_discarded")) == 1
    assert [notice.kind for notice in of_kind(events, "notice")] == ["retry"]
    assert [text_of(reply) for reply in messages(events, v1.ROLE_ASSISTANT)] == ["Whole."]


def test_each_way_to_end_is_told_apart():
    failure = ending(events_of(RECORDED["failure"])).failure
    # The relay has given up, and says so in a form that Codex does not retry. The kit has the code.
    assert (failure.code, failure.message) == ("INVALID_REQUEST", "HTTP 429: Slow down")

    events = events_of(RECORDED["max-tokens"])
    assert ending(events).reason == v1.TURN_END_REASON_MAX_TOKENS
    assert messages(events, v1.ROLE_ASSISTANT)[0].finish_reason == v1.FINISH_REASON_MAX_TOKENS

    events = events_of(RECORDED["cancel-text"])
    [reply] = messages(events, v1.ROLE_ASSISTANT)
    assert ending(events).reason == v1.TURN_END_REASON_CANCELLED
    assert (text_of(reply), reply.interrupted) == ("Half", True)

    [result] = messages(events_of(RECORDED["cancel-tool"]), v1.ROLE_TOOL)
    assert result.is_error


def test_unknown_notifications_items_and_junk_are_passed_on():
    *turn, end = RECORDED["retry"]
    strange = [
        {"method": "thread/novelty", "params": {"n": 2**70}},
        {"method": "item/completed", "params": {"item": {"type": "hologram"}}},
        {"method": "item/completed", "params": {}},
        {"type": "junk", "text": "\0"},
    ]
    events = events_of([*turn, *strange, end])
    natives = of_kind(events, "native")
    assert [each.type for each in natives] == [
        "thread/novelty",
        "item/hologram",
        "untranslatable",
        "junk",
    ]
    assert json.loads(natives[0].json) == {"n": 2**70}
    assert ending(events).reason == v1.TURN_END_REASON_COMPLETED


@pytest.mark.parametrize("name", ["tools-shell", "tools-patch", "tools-script"])
def test_drafts_stream_a_call_early_and_never_change_it(name):
    recording = RECORDED[name]
    whole = calls(events_of([message for message in recording if not is_draft(message)]))
    assert calls(events_of(recording)) == whole

    second_draft = [i for i, message in enumerate(recording) if is_draft(message)][1]
    [begun] = deltas(events_of(recording[: second_draft + 1]), "tool_call_delta")
    assert whole[0].arguments.startswith(begun)
    assert begun != whole[0].arguments

    lacking = recording[:second_draft] + recording[second_draft + 1 :]
    assert [c.arguments for c in calls(events_of(lacking))] == [c.arguments for c in whole]


def test_a_provider_may_give_every_call_and_message_the_same_id():
    recording = RECORDED["tools-patch"]
    text = json.dumps(recording)
    for record in (message["params"] for message in recording if message["method"] == "rollout"):
        if record["type"] == "message":
            text = text.replace(record["id"], "msg_0")
        elif "call_id" in record:
            text = text.replace(record["call_id"], "call_0")
    merged = interleaved(json.loads(text), lambda: len(recording))
    assert transcript(events_of(merged)) == transcript(events_of(recording))


@seeded
@given(recordings, st.data())
def test_the_log_is_the_same_however_far_the_file_is_ahead(recording, data):
    merged = interleaved(recording, lambda: data.draw(st.integers(0, len(recording))))
    events, expected = events_of(merged), events_of(recording)
    assert sorted(map(str, transcript(events))) == sorted(map(str, transcript(expected)))
    assert calls(events) == calls(expected)
    assert ending(events) == ending(expected)


@seeded
@given(recordings, st.data())
def test_the_grammar_holds_when_messages_are_lost_repeated_moved_or_damaged(recording, data):
    damaged = list(recording)
    for _ in range(data.draw(st.integers(1, 6))):
        places = st.integers(0, len(damaged) - 1)
        index = data.draw(places)
        match data.draw(st.sampled_from(["lose", "repeat", "move", "damage"])):
            case "lose":
                del damaged[index]
            case "repeat":
                damaged.insert(data.draw(places), damaged[index])
            case "move":
                damaged.insert(data.draw(places), damaged.pop(index))
            case "damage":
                damaged[index] = data.draw(strategies.damaged(recording))
    assert of_kind(events_of(damaged), "turn_ended")


@seeded
@given(st.text(), st.booleans(), st.data())
def test_drafts_join_up_to_the_recorded_arguments_however_the_bytes_arrive(text, is_free, data):
    kind, field = ("custom_tool_call", "input") if is_free else ("function_call", "arguments")
    item = {"type": kind, "id": "item", "call_id": "call", "name": "tool"}
    events = [
        {"type": "response.output_text.delta", "delta": "about _call_ and response.output_item."},
        {"type": "response.output_item.added", "item": data.draw(json_values)},
        {"type": "response.output_item.added", "item": item},
        *({"type": f"response.{kind}_{field}.delta", "item_id": "item", "delta": c} for c in text),
    ]
    line_end = data.draw(st.sampled_from(["\n", "\r\n"]))
    stream = "".join(f"data: {json.dumps(event)}{line_end * 2}" for event in events).encode()
    size, reader = data.draw(st.integers(1, 200)), DraftReader()

    drafts = [d for at in range(0, len(stream), size) for d in reader.feed(stream[at : at + size])]

    assert drafts[0]["name"] == "tool"
    joined = "".join(draft["text"] for draft in drafts) + ('"}' if is_free else "")
    assert joined == call_from_record({**item, field: text}).arguments


def test_a_rollout_is_read_by_whole_lines_and_past_damaged_ones(tmp_path):
    path = tmp_path / "rollout.jsonl"
    line = b'{"type": "event_msg", "payload": {"type": "task_started"}}\n'
    assert Rollout(path, skip_existing=True).read() == []
    path.write_bytes(line)
    rollout = Rollout(path, skip_existing=True)

    path.write_bytes(line + b"\xff junk\n[]\n" + line[:20])
    assert rollout.read() == []
    path.write_bytes(path.read_bytes() + line[20:])
    assert rollout.read() == [{"type": "task_started"}]
    assert rollout.read() == []
