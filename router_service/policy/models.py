"""Describes a route's model, from the catalogue and the config."""

from fnmatch import fnmatchcase

from msgspec.structs import asdict

from omniloop import v1
from omniloop.config import ModelOverride, ProviderConfig
from omniloop.config.presets import PRESETS, preset_at
from omniloop.models import describe_model
from omniloop.vocabulary import ALL_REASONING_EFFORTS


def configured_model(provider: ProviderConfig, model: str) -> ModelOverride:
    """Returns all that the config says of a model. A later table outranks an earlier one."""
    fields = {
        "context_window": provider.context_window,
        "max_output_tokens": provider.max_output_tokens,
    }
    for pattern, override in provider.overrides.items():
        if pattern == model or fnmatchcase(model, pattern):
            fields |= {name: value for name, value in asdict(override).items() if value is not None}
    return ModelOverride(**fields)  # type: ignore[arg-type]


def description_of(provider: ProviderConfig, model: str) -> v1.ModelDescription:
    """Returns the catalogue's description, with what the config changes in it."""
    configured = configured_model(provider, model)
    is_local = bool(provider.preset) and PRESETS[provider.preset].is_local and "cloud" not in model
    if is_local and not configured.like:  # Its name says nothing of how it has been set up here.
        description = v1.ModelDescription(provider=provider.preset)
    else:
        source = provider.preset or preset_at(provider.base_url)
        description = describe_model(configured.like or model, source)
    for name in (
        "context_window",
        "max_output_tokens",
        "images",
        "adaptive_thinking",
        "cache_marks",
    ):
        if (value := getattr(configured, name)) is not None:
            setattr(description, name, value)
    if (efforts := configured.reasoning_efforts) is not None:
        description.reasoning_efforts[:] = [e for e in ALL_REASONING_EFFORTS if e in efforts]
    if price := configured.price:
        del description.prices[:]
        stated = {name: price.input if usd is None else usd for name, usd in asdict(price).items()}
        description.prices.add(**stated)
    elif is_local:
        del description.prices[:]
        description.prices.add()
    return description


def listed_models(provider: ProviderConfig) -> list[str]:
    """Returns the models to offer: those that the route lists, or else its preset's suggestions."""
    suggested = PRESETS[provider.preset].models if provider.preset else ()
    return provider.models or list(suggested)
