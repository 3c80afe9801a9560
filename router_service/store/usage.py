"""Stores what each session has used, by day and model."""

from omniloop import v1
from omniloop.content.usage import total_tokens
from router_service.store import filters
from router_service.store.table import LARGEST_INTEGER, Table, now

TOKEN_COLUMNS = (
    "input_tokens",
    "output_tokens",
    "cache_read_tokens",
    "cache_write_tokens",
    "reasoning_tokens",
    "unpriced_tokens",
)
GROUPS = {
    "": "''",
    "day": "day",
    "engine": "engine",
    "model": "usage.model",
    "label": "coalesce((SELECT value FROM json_each(labels) AS it WHERE it.key = ?), '')",
}
SUMS = ", ".join(
    [
        *(f"{name} = min({name} + ?, {LARGEST_INTEGER})" for name in TOKEN_COLUMNS),
        "cost_usd = coalesce(coalesce(cost_usd, 0) + ?, cost_usd)",
    ]
)
"""This adds the `amounts` of a turn to a row."""


def amounts(usage: v1.Usage) -> list[float | None]:
    """Returns a turn's value for each of `TOKEN_COLUMNS`, and its cost if it has one."""
    has_cost = usage.HasField("cost_usd")
    counts = {name: getattr(usage, name) for name in TOKEN_COLUMNS}
    counts["unpriced_tokens"] = 0 if has_cost else total_tokens(usage)
    cost = usage.cost_usd if has_cost else None
    return [*(min(count, LARGEST_INTEGER) for count in counts.values()), cost]


class Usage(Table):
    """The `usage` table."""

    def add(self, session_id: str, model: str, usage: v1.Usage) -> None:
        """Adds a turn that has ended today."""
        if any(more := amounts(usage)):
            sql = f"INSERT INTO usage VALUES (?, ?, ?{', ?' * len(more)}) ON CONFLICT DO UPDATE SET"
            self._run(f"{sql} {SUMS}", session_id, now()[:10], model, *more, *more)

    def sums(self, request: v1.GetUsageRequest, limit: int) -> list[v1.UsageGroup]:
        """Returns the first groups that a request asks for."""
        group, _, label = request.group_by.partition(":")
        days = ("day BETWEEN ? AND ?", request.since, request.until or "9999-12-31")
        where, parameters = filters.joined([days, *filters.of_labels(request.labels)])
        totals = ", ".join(f"total(usage.{name}) AS {name}" for name in TOKEN_COLUMNS)
        rows = self._all(
            f"""SELECT {GROUPS[group]} AS name, {totals}, sum(usage.cost_usd) AS cost
            FROM usage JOIN sessions ON sessions.id = session_id
            WHERE {where} GROUP BY 1 ORDER BY 1 LIMIT ?""",
            *([label] if label else []),
            *parameters,
            limit,
        )
        groups = []
        for row in rows:
            counts = {name: min(int(row[name]), LARGEST_INTEGER) for name in TOKEN_COLUMNS}
            usage = v1.Usage(cost_usd=row["cost"], **counts)
            groups.append(v1.UsageGroup(name=row["name"], usage=usage))
        return groups
