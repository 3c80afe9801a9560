"""Checks an engine service against the `EngineService` contract. See docs/writing-an-engine.md."""

from omniloop.testing.conformance.promise import Outcome, Verdict
from omniloop.testing.conformance.run import PROMISES, Target, check_service

__all__ = ["PROMISES", "Outcome", "Target", "Verdict", "check_service"]
