"""The counts of a soak, as the block that ends docs/guarantees.md."""

import textwrap
from collections import Counter

from omniloop import v1
from tests.chaos.plan import Kind
from tests.support import of_kind
from tests.systems import ENGINES

_LINE_WIDTH = 100


def report(struck, history):
    """`struck` lists the faults that found their turn running."""
    counts = Counter((fault.kind, fault.engine) for fault in struck)
    table = [
        _row("Fault", *(f"`{engine}`" for engine in ENGINES), "All"),
        "|---" * (len(ENGINES) + 2) + "|",
    ]
    for kind in Kind:
        by_engine = [counts[kind, engine] for engine in ENGINES]
        table.append(_row(kind, *by_engine, sum(by_engine)))
    ends = Counter(
        ended.reason for log in history.logs.values() for ended in of_kind(log, "turn_ended")
    )
    longest = max((kill.over_at - kill.at for kill in history.kills), default=0)
    summary = (
        f"Of {ends.total():,} turns in {len(history.logs):,} sessions, "
        f"{ends[v1.TURN_END_REASON_COMPLETED]:,} completed, "
        f"{ends[v1.TURN_END_REASON_CANCELLED]:,} were cancelled, "
        f"{ends[v1.TURN_END_REASON_INTERRUPTED]:,} were interrupted and "
        f"{ends[v1.TURN_END_REASON_FAILED]:,} failed. "
        f"No process outlived a kill by more than {longest:.1f} s."
    )
    return "\n".join([*table, "", textwrap.fill(summary, _LINE_WIDTH)])


def _row(*cells):
    return f"| {' | '.join(map(str, cells))} |"
