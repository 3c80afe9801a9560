"""The places at which a driver can take part in the model calls that pass through the relay."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from omniloop import v1

SUBAGENT_HEADER = "x-omniloop-subagent"
"""A driver that can add headers to a subagent's calls puts the subagent's key in this one."""


@dataclass(frozen=True)
class CallOutcome:
    """What the relay has seen of one try of a model call."""

    usage: v1.Usage | None
    is_whole: bool
    reached_output_limit: bool


class RelayHooks:
    """By default, calls and replies pass as they are. `headers` are those of the agent's call."""

    padding = b""
    """This follows each piece of a streamed reply, for an agent that holds its last event back."""

    def subagent_of(self, headers: Mapping[str, str]) -> str | None:
        """Returns the key of the subagent that makes a call, or None for the session's own agent.

        The relay counts each agent's retries apart, and puts its cost and notices in its own log.
        """
        return headers.get(SUBAGENT_HEADER)

    async def before_call(self, headers: Mapping[str, str], body: bytes) -> bytes:
        """Returns the body to send. The call waits for as long as this does."""
        return body

    def reply_reader(self, headers: Mapping[str, str]) -> Callable[[bytes], None] | None:
        """Returns a function that sees each piece of a good reply just before the agent does."""
        return None

    def after_call(self, headers: Mapping[str, str], outcome: CallOutcome) -> None:
        """Is told of each reply, even one that broke off, before the agent has its end."""
