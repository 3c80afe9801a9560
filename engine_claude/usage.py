"""Counts each token once, though Claude Code tells of most of them twice."""

from collections import Counter

from omniloop import v1
from omniloop.kit.native import Json
from omniloop.kit.reports import Billed

# Our name, the Messages API's, and that in a result's totals.
_FIELDS = (
    ("input_tokens", "input_tokens", "inputTokens"),
    ("output_tokens", "output_tokens", "outputTokens"),
    ("cache_read_tokens", "cache_read_input_tokens", "cacheReadInputTokens"),
    ("cache_write_tokens", "cache_creation_input_tokens", "cacheCreationInputTokens"),
)


class Ledger:
    """Bills each model call that is seen, and then the rest of what the results add up to.

    The rest is work that is not streamed, such as compaction.
    """

    def __init__(self) -> None:
        self._unbilled: Counter[str] = Counter()

    def bill(self, usage: Json) -> Billed:
        """Bills one model call's `usage`, which is in the Messages API's terms."""
        tokens = {ours: usage.get(theirs) or 0 for ours, theirs, _ in _FIELDS}
        thinking = (usage.get("output_tokens_details") or {}).get("thinking_tokens", 0)
        billed = Billed(v1.Usage(**tokens, reasoning_tokens=thinking))
        self._unbilled.subtract(tokens)
        return billed

    def settle(self, result: Json, subagents_running: bool) -> Billed:
        """Bills the cost since the last result, and the unbilled tokens unless a subagent runs."""
        models = (result.get("model_usage_since_last_result") or {}).values()
        for model in models:
            self._unbilled.update({ours: model[theirs] for ours, _, theirs in _FIELDS})
        rest: Counter[str] = Counter()
        if not subagents_running:
            # Below zero is a failed call, which the totals leave out.
            rest, self._unbilled = +self._unbilled, Counter()
        # For a model that it does not know, Claude Code makes up a price.
        priced = models and all(model.get("costBasis") != "unknown" for model in models)
        cost = sum(model["costUSD"] for model in models) if priced else None
        return Billed(v1.Usage(**rest, cost_usd=cost))
