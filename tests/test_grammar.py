"""The checker that every other test leans on must catch each broken rule."""

import pytest

from omniloop import grammar, v1
from omniloop.failures import CANCELLED
from omniloop.kit import reports
from tests.support import translated_events

SOUND = [
    reports.TextDelta(0, "Void"),
    reports.ReplyDiscarded("Trying again."),
    reports.ReasoningDelta(0, "Hm."),
    reports.TextDelta(1, "Look"),
    reports.ToolCallDelta(2, "{", "call", "run"),
    reports.ToolCallDone(2, "call", "run", "{}"),
    reports.ReplyDone(),
    reports.ToolResult("call", ["Seen."]),
    reports.TurnDone(),
]


def sound_log():
    first, *rest = translated_events(SOUND)
    asked = v1.Event(turn_id=first.turn_id, interaction_requested={"id": "ask"})
    resolved = v1.Event(turn_id=first.turn_id, interaction_resolved={"interaction_id": "ask"})
    return numbered([first, asked, resolved, *rest])


def numbered(events):
    copies = [v1.Event.FromString(event.SerializeToString()) for event in events]
    for seq, event in enumerate(copies, 1):
        event.seq = seq
    return copies


def test_losing_or_repeating_any_event_is_caught_even_with_sound_numbers():
    log = sound_log()
    grammar.check_log(log)

    for index, event in enumerate(log):
        # Nothing else tells what discarded text was, or needs the finish.
        optional = event.chunk.text_delta == "Void" or event.chunk.finish
        if not optional:
            with pytest.raises(grammar.GrammarError):
                grammar.check_log(numbered(log[:index] + log[index + 1 :]))
            with pytest.raises(grammar.GrammarError):
                grammar.check_log(numbered(log[: index + 1] + log[index:]))


def test_a_gap_in_seq_and_an_event_of_another_turn_are_caught():
    gapped, crossed = sound_log(), sound_log()
    gapped[-1].seq += 1
    crossed[3].turn_id = "other"

    with pytest.raises(grammar.GrammarError, match="comes next"):
        grammar.check_log(gapped)
    with pytest.raises(grammar.GrammarError, match="overlap"):
        grammar.check_log(crossed)


@pytest.mark.parametrize("length", range(1, len(sound_log())))
def test_a_turn_cut_anywhere_can_be_closed(length):
    kept = sound_log()[:length]
    checker = grammar.Checker()
    for event in kept:
        checker.accept(event)

    closing = checker.turn.closing_events(CANCELLED)

    grammar.check_log(numbered(kept + closing))
    results = [event.message for event in closing if event.message.role == v1.ROLE_TOOL]
    assert [result.outcome_unknown for result in results] == [True] * len(checker.turn.open_calls)
