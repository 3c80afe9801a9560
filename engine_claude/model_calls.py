"""Takes part in Claude Code's model calls as they pass through the relay."""

from collections.abc import Callable, Mapping

from omniloop.kit.driver import SessionSpec
from omniloop.kit.relay_hooks import RelayHooks

_HIDDEN = b'"thinking":{"type":"adaptive"}'
_SHOWN = b'"thinking":{"type":"adaptive","display":"summarized"}'


class ModelCalls(RelayHooks):
    """`subagent_key` gives the key of the subagent that has an id of Claude Code's."""

    def __init__(self, spec: SessionSpec, subagent_key: Callable[[str | None], str | None]) -> None:
        self._subagent_key = subagent_key
        self._hides_reasoning = bool(
            spec.model_description and spec.model_description.adaptive_thinking
        )

    def subagent_of(self, headers: Mapping[str, str]) -> str | None:
        return self._subagent_key(headers.get("x-claude-code-agent-id"))

    async def before_call(self, headers: Mapping[str, str], body: bytes) -> bytes:
        """Asks to see the reasoning. Claude Code's own flag for that works only with its betas."""
        if not self._hides_reasoning:
            return body
        before, found, after = body.rpartition(_HIDDEN)
        return before + _SHOWN + after if found else body
