"""Turns what a host asks of a list of sessions into conditions in SQL."""

from collections.abc import Iterator, Mapping

from omniloop import v1
from router_service.store.words import SEQ_BITS, queries_for

Condition = tuple[str, *tuple[object, ...]]
"""Some SQL about a row of `sessions`, and then its parameters."""

_PENDING = "SELECT session_id FROM turns INDEXED BY turns_pending WHERE state != 'ended'"
_WAITS = f"id IN ({_PENDING} AND needs_person)"
_STATES = {
    v1.SESSION_STATE_IDLE: f"id NOT IN ({_PENDING}) AND NOT has_failed",
    v1.SESSION_STATE_RUNNING: f"id IN ({_PENDING}) AND NOT {_WAITS}",
    v1.SESSION_STATE_WAITING: _WAITS,
    v1.SESSION_STATE_FAILED: f"id NOT IN ({_PENDING}) AND has_failed",
}


def of_list(request: v1.ListSessionsRequest) -> Iterator[Condition]:
    """Yields the conditions of a request, apart from its page."""
    if request.only_archived or not request.with_archived:
        yield "archived = ?", request.only_archived
    if request.parent_id:
        yield "parent_id = ?", request.parent_id
    if request.engine:
        yield "engine = ?", request.engine
    if request.cwd:
        places = ("cwd", "json_extract(worktree, '$.source')")
        folder = f"{request.cwd.rstrip('/')}/"
        yield " OR ".join(f"instr({place} || '/', ?) = 1" for place in places), folder, folder
    if request.states:
        yield (" OR ".join(_STATES.get(state, "0") for state in {*request.states}),)
    yield from of_labels(request.labels)
    if request.search.strip() and not queries_for(request.search):
        yield ("0",)
    for query in queries_for(request.search):
        yield f"number IN (SELECT rowid >> {SEQ_BITS} FROM words(?))", query


def of_labels(labels: Mapping[str, str]) -> Iterator[Condition]:
    """Yields a condition for each label."""
    for name, value in labels.items():
        sql = "EXISTS (SELECT 1 FROM json_each(labels) AS it WHERE it.key = ? AND ? IN ('', value))"
        yield sql, name, value


def joined(conditions: list[Condition]) -> tuple[str, list[object]]:
    """Returns the SQL for a session that hosts can see and that meets them all."""
    sql = " AND ".join(["hidden IS NULL", *(f"({each[0]})" for each in conditions)])
    return sql, [parameter for each in conditions for parameter in each[1:]]
