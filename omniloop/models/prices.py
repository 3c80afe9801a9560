"""Works out what a model call cost."""

from collections.abc import Sequence

from omniloop import v1
from omniloop.content.usage import total_tokens

_PER_MILLION = 1e-6
# These two are Anthropic's. No other provider reports either.
_LONG_CACHE_WRITE_FACTOR = 2
_WEB_SEARCH_USD = 0.01


def cost_of(
    usage: v1.Usage, prices: Sequence[v1.Price], long_cache_writes: int = 0, web_searches: int = 0
) -> float:
    """Returns the US dollars for one call, at the last of the prices that its input is above."""
    input_tokens = total_tokens(usage) - usage.output_tokens
    price = next((p for p in reversed(prices) if input_tokens > p.above_input_tokens), prices[0])
    long_cache_writes = min(long_cache_writes, usage.cache_write_tokens)
    return web_searches * _WEB_SEARCH_USD + _PER_MILLION * (
        usage.input_tokens * price.input
        + usage.output_tokens * price.output
        + usage.cache_read_tokens * price.cache_read
        + (usage.cache_write_tokens - long_cache_writes) * price.cache_write
        + long_cache_writes * price.input * _LONG_CACHE_WRITE_FACTOR
    )
