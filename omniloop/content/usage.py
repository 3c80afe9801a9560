"""Adding up what models bill."""

from collections.abc import Mapping
from typing import Any

from omniloop import v1

_LARGEST = 2**64 - 1  # Past it a field would raise, and a provider can claim any number.


def add_usage(total: v1.Usage, more: v1.Usage) -> None:
    """Adds to `total`. Its cost stays absent until some part has one."""
    for field, value in more.ListFields():
        setattr(total, field.name, min(getattr(total, field.name) + value, _LARGEST))


def total_tokens(usage: v1.Usage) -> int:
    """All that was billed, cached or not."""
    return (
        usage.input_tokens
        + usage.output_tokens
        + usage.cache_read_tokens
        + usage.cache_write_tokens
    )


def dsh_usage(usage: Mapping[str, Any]) -> v1.Usage:
    """dsh's count for one model call, from the engine or from an imported log."""
    return v1.Usage(
        input_tokens=usage["inputTokens"],
        output_tokens=usage["outputTokens"],
        cache_read_tokens=usage.get("cacheReadTokens", 0),
        cache_write_tokens=usage.get("cacheWriteTokens", 0),
        reasoning_tokens=usage.get("reasoningTokens", 0),
    )
