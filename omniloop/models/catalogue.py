"""Looks a model up in `catalogue.tsv`, which `omniloop.models.refresh` makes from LiteLLM's."""

import json
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from google.protobuf.json_format import ParseDict

from omniloop import v1
from omniloop.vocabulary import ALL_REASONING_EFFORTS, REASONING_EFFORTS

CATALOGUE = Path(__file__).with_name("catalogue.tsv")
MAKERS = ("google", "deepseek", "xai", "mistral", "moonshot", "zai", "minimax", "dashscope")
"""A model is looked for under these prefixes too. Anthropic's, OpenAI's and Bedrock's have none."""

_BEDROCK_REGION = re.compile(r"^(us|eu|apac|au|ca|jp|global|us-gov)\.")
_VERSION_SUFFIX = re.compile(r"(@.*|:[a-z]+|-\d{8}|-\d{4}-\d\d-\d\d)$")
# Gateways spell these in many ways, such as "databricks-claude-4.5-sonnet[1m]".
_CLAUDE = re.compile(
    r"claude-((?P<before>[a-z]+)-)?(?P<major>\d\d?)([.-](?P<minor>\d))?(?!\d)(-(?P<after>[a-z]+))?"
)
_FIRST_REASONING, _FIRST_ADAPTIVE = (3, 7), (4, 6)


def is_claude(model: str) -> bool:
    """Tells whether a name is that of one of Anthropic's models."""
    return "claude" in model.lower()


def describe_model(model: str, provider: str = "") -> v1.ModelDescription:
    """Returns what is known of a model. An unknown one takes only text, and has no price."""
    description = v1.ModelDescription(provider=provider)
    claude = _CLAUDE.search(model.lower())
    if name := next((n for n in _names(model.lower(), provider, claude) if n in _entries()), None):
        ParseDict(json.loads(_entries()[name]), description)
        description.catalogue_id = name
    elif is_claude(model):
        description.images = description.cache_marks = True
        version = (int(claude["major"]), int(claude["minor"] or 0)) if claude else _FIRST_ADAPTIVE
        description.adaptive_thinking = version >= _FIRST_ADAPTIVE
        if version >= _FIRST_REASONING:
            is_new = description.adaptive_thinking
            description.reasoning_efforts[:] = (
                ALL_REASONING_EFFORTS if is_new else REASONING_EFFORTS
            )
    if model.endswith(":free"):  # OpenRouter's name for a model that it does not charge for.
        del description.prices[:]
        description.prices.add()
    return description


def fitted_effort(effort: str, model: v1.ModelDescription) -> str:
    """Returns the effort to ask of a model: the highest that it takes, up to the one given."""
    if not effort or not (model.catalogue_id or model.reasoning_efforts):
        return effort
    wanted = ALL_REASONING_EFFORTS[: ALL_REASONING_EFFORTS.index(effort) + 1]
    taken = [each for each in model.reasoning_efforts if each in wanted]
    return taken[-1] if taken else next(iter(model.reasoning_efforts), "")


def _names(model: str, provider: str, claude: re.Match[str] | None) -> Iterator[str]:
    """Yields the names that the catalogue might have for a model, the most exact first."""
    last = model.rpartition("/")[2]  # As in "anthropic/claude-sonnet-4.6", or in an ARN.
    plain = _VERSION_SUFFIX.sub("", _BEDROCK_REGION.sub("", last))
    for name in dict.fromkeys((model, last, plain)):
        yield from (f"{provider}/{name}", name, *(f"{maker}/{name}" for maker in MAKERS))
    if claude:
        parts = (claude["before"] or claude["after"], claude["major"], claude["minor"])
        yield "-".join(["claude", *filter(None, parts)])


@cache
def _entries() -> dict[str, str]:
    lines = CATALOGUE.read_text(encoding="utf-8").splitlines()
    return dict(line.split("\t") for line in lines if not line.startswith("#"))
