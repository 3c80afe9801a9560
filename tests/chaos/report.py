"""The counts of a soak, as Markdown."""

from collections import Counter

from omniloop import v1
from tests.chaos.plan import MOMENTS, Kind
from tests.support import of_kind
from tests.systems import ENGINES


def report(struck, history):
    """`struck` lists the faults that found their turn running."""
    by_kind = Counter((fault.kind, fault.engine) for fault in struck)
    by_moment = Counter(fault.moment for fault in struck)
    engine_of = {prompt.session_id: prompt.engine for prompt in history.prompts}
    ends = Counter(
        (v1.TurnEndReason.Name(ended.reason).removeprefix("TURN_END_REASON_"), engine_of[session])
        for session, log in history.logs.items()
        for ended in of_kind(log, "turn_ended")
    )
    reasons = ("COMPLETED", "CANCELLED", "INTERRUPTED", "FAILED")
    events = sum(map(len, history.logs.values()))
    calls = sum(len(prompt.calls) for prompt in history.prompts)
    waits = [kill.over_at - kill.at for kill in history.kills]
    lines = [
        _row("", *(f"`{engine}`" for engine in ENGINES), "All"),
        "|---" * (len(ENGINES) + 2) + "|",
        *(_counts(kind, by_kind, kind) for kind in Kind),
        *(_counts(f"Turns that ended {reason.lower()}", ends, reason) for reason in reasons),
        "",
        "Moments: " + ", ".join(f"{moment} {by_moment[moment]}" for moment in MOMENTS) + ".",
        f"{len(history.logs):,} sessions, {events:,} events, {calls:,} model calls.",
        f"The longest that a process outlived a kill: {max(waits, default=0):.1f} s.",
    ]
    return "\n".join(lines)


def _counts(title, counter, key):
    counts = [counter[key, engine] for engine in ENGINES]
    return _row(title, *counts, sum(counts))


def _row(*cells):
    return f"| {' | '.join(map(str, cells))} |"
