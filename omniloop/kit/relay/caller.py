"""One conversation's place in the relay: its token, its route, and how its calls have gone."""

import secrets
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace

from omniloop import v1
from omniloop.kit import reports
from omniloop.kit.redaction import Redactor
from omniloop.kit.relay.errors import ProviderError
from omniloop.kit.relay.outgoing import Target
from omniloop.kit.relay.repairs import Repair
from omniloop.kit.relay_hooks import RelayHooks

ReportTo = Callable[[reports.Report, str | None], None]
"""Puts a report of the relay's own in an agent's log."""


@dataclass
class Trouble:
    """What has gone wrong with one agent's calls since the last one that succeeded."""

    error: ProviderError | None = None
    retries: int = 0
    not_before: float = 0.0
    """The next try waits for this time, on the event loop's clock."""
    is_final: bool = False
    """The relay has given up. The agent's calls get `error`, and do not reach the provider."""
    opening: bytes = b""
    """This tells the conversation that failed for good from the agent's side calls."""
    has_overflowed: bool = False


class Caller:
    """An agent is the session's own, under the key None, or one of its subagents."""

    def __init__(self, target: Target, redactor: Redactor, report: ReportTo) -> None:
        self.token = secrets.token_urlsafe()
        self.target = target
        self.redactor = redactor
        self.hooks = RelayHooks()
        self.before_tool_call: Callable[[], Awaitable[None]] | None = None
        """It is awaited before the agent gets any part of a tool call."""
        self.is_admitted = True
        self.heard_at = 0.0
        """When the provider last sent anything, or when the wait for a retry will end."""
        self.refused_images: set[bytes] = set()
        self.lasting_repairs: list[Repair] = []
        self.has_costs = bool(target.model.prices)
        """The relay knows what the calls cost, from a price or from the provider."""
        self._report = report
        self._troubles: dict[str | None, Trouble] = {}
        self._cost: float | None = None
        self._warned: set[str] = set()

    def use_route(self, route: v1.Route) -> None:
        """Changes the key, the headers or the network settings of the calls to come."""
        self.target = replace(self.target, route=route)

    def trouble(self, agent: str | None) -> Trouble:
        """Returns an agent's record, to read or to change."""
        return self._troubles.setdefault(agent, Trouble())

    def error_of(self, agent: str | None) -> ProviderError | None:
        """Returns why the agent's last call failed, if it did."""
        return self._troubles[agent].error if agent in self._troubles else None

    def note_success(self, agent: str | None) -> None:
        """Forgets an agent's trouble."""
        self._troubles.pop(agent, None)

    def end_turn(self, agent: str | None) -> ProviderError | None:
        """Returns why the agent's last call failed, if it did. Its next turn starts afresh."""
        trouble = self._troubles.pop(agent, Trouble())
        if agent is None:
            self._warned.clear()
            if trouble.has_overflowed:
                self._troubles[agent] = Trouble(has_overflowed=True)
        return trouble.error

    def add_cost(self, agent: str | None, dollars: float) -> None:
        """Notes what a call has cost, until the agent reports that call's tokens.

        A subagent's tokens may be reported only when it ends, which is too late for a budget.
        """
        self.has_costs = True
        if agent is None:
            self._cost = (self._cost or 0) + dollars
        else:
            self._report(reports.Billed(v1.Usage(cost_usd=dollars)), agent)

    def take_cost(self) -> float | None:
        """Returns the cost of the session's own calls that has not been logged yet."""
        cost, self._cost = self._cost, None
        return cost

    def notify(self, agent: str | None, notice: reports.Notice) -> None:
        """Puts a notice in an agent's log."""
        self._report(notice, agent)

    def warn(self, text: str) -> None:
        """Puts a warning in the session's log, once in each turn."""
        if text and text not in self._warned:
            self._warned.add(text)
            self.notify(None, reports.Notice("warning", text))
