"""Makes `catalogue.tsv` from the list of models in a LiteLLM wheel. `make catalogue` runs this.

LiteLLM's list is kept up by its community, and is under the MIT licence.
"""

import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from omniloop.models.catalogue import CATALOGUE, MAKERS, is_claude
from omniloop.vocabulary import ALL_REASONING_EFFORTS, REASONING_EFFORTS

Entry = dict[str, Any]

_LIST = "litellm/model_prices_and_context_window_backup.json"
_PREFIXES = {
    **dict.fromkeys(("anthropic", "openai", "bedrock", "bedrock_converse"), ""),
    **{name: f"{name}/" for name in (*MAKERS, "openrouter", "groq", "cerebras")},
    "gemini": "google/",
    "together_ai": "together/",
}
_PRICES = {
    "input": "input_cost_per_token",
    "output": "output_cost_per_token",
    "cache_read": "cache_read_input_token_cost",
    "cache_write": "cache_creation_input_token_cost",
}
_TIER = re.compile(r"input_cost_per_token(_above_(\d+)k_tokens)")


def catalogue_lines(entries: dict[str, Entry]) -> list[str]:
    """Returns a line for each chat model of the providers that omniloop has a preset for."""
    described = {}
    for key, entry in entries.items():
        source = entry.get("litellm_provider", "")
        name = key.removeprefix(f"{source}/").lower()
        is_priced_by_region = "/" in name and source.startswith("bedrock")
        is_chat = entry.get("mode") in ("chat", "responses")
        if source in _PREFIXES and is_chat and not is_priced_by_region:
            described[_PREFIXES[source] + name] = _description(name, source, entry)
    return [f"{n}\t{json.dumps(described[n], separators=(',', ':'))}" for n in sorted(described)]


def _description(name: str, source: str, entry: Entry) -> Entry:
    efforts = entry.get("reasoning_effort_levels") or [
        *REASONING_EFFORTS,
        *(each for each in ALL_REASONING_EFFORTS if entry.get(f"supports_{each}_reasoning_effort")),
    ]
    takes_marks = is_claude(name) or (source.startswith("bedrock") and "nova" in name)
    fields = {
        "context_window": int(entry.get("max_input_tokens") or 0),
        "max_output_tokens": int(entry.get("max_output_tokens") or 0),
        "images": entry.get("supports_vision"),
        "reasoning_efforts": entry.get("supports_reasoning")
        and [each for each in ALL_REASONING_EFFORTS if each in efforts],
        "adaptive_thinking": entry.get("supports_adaptive_thinking"),
        "cache_marks": takes_marks and entry.get("supports_prompt_caching"),
        "prices": list(_prices(entry)),
    }
    return {field: value for field, value in fields.items() if value}


def _prices(entry: Entry) -> Iterator[Entry]:
    if not (entry.get(_PRICES["input"]) and entry.get(_PRICES["output"])):
        return  # The list also has a zero where it does not know.
    tiers = {int(m[2]) * 1000: m[1] for key in entry if (m := _TIER.fullmatch(key))}
    for tokens, suffix in sorted({0: "", **tiers}.items()):
        uncached = entry[_PRICES["input"] + suffix]
        price = {
            ours: round(1e6 * (entry.get(theirs + suffix) or entry.get(theirs) or uncached), 6)
            for ours, theirs in _PRICES.items()
        }
        yield {"above_input_tokens": tokens, **price} if tokens else price


def main(wheel: Path) -> None:
    """Rewrites the catalogue."""
    with ZipFile(wheel) as archive:
        lines = catalogue_lines(json.loads(archive.read(_LIST)))
    version = wheel.name.split("-")[1]
    credit = f"# From LiteLLM {version}. Copyright (c) 2023 Berri AI. MIT licence."
    CATALOGUE.write_text("\n".join([credit, *lines, ""]), encoding="utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
