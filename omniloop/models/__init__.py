"""Describes models: their limits, what they can do and what they cost."""

from omniloop.models.catalogue import describe_model, fitted_effort, is_claude
from omniloop.models.prices import cost_of

__all__ = ["cost_of", "describe_model", "fitted_effort", "is_claude"]
