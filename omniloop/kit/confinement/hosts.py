"""Decides which hosts a session's tools may reach."""

import asyncio
import json
from collections.abc import Awaitable, Callable

from omniloop import v1
from omniloop.kit.confinement.approvals import Approvals, Ask
from omniloop.kit.confinement.rules import Act
from omniloop.kit.driver import Approval
from omniloop.permissions import ALL_REGISTRIES, REGISTRY_SETS, Host, describe_network
from omniloop.service.tasks import Tasks

_MAX_REMEMBERED = 1000
_TOOL_NAME = "SandboxNetworkAccess"  # Hosts know it by this name, which is Claude Code's.


class HostPolicy:
    """A decision on a host holds until `forget`, since one command makes many connections."""

    def __init__(
        self,
        network: v1.Network,
        approvals: Approvals,
        ask: Ask | None,
        hosts_of_set: Callable[[str], Awaitable[set[Host]]],
        on_refusal: Callable[[str], None],
    ) -> None:
        self._network = network
        self._approvals = approvals
        self._ask = ask
        self._hosts_of_set = hosts_of_set
        self._on_refusal = on_refusal
        self._listed = [*map(Host.read, network.hosts)]
        self._sets = [it for it in REGISTRY_SETS if {it, ALL_REGISTRIES} & {*network.hosts}]
        self._decisions: dict[Host, asyncio.Task[str]] = {}
        self._tasks = Tasks()

    @property
    def is_open(self) -> bool:
        """Whether every host is allowed, so that commands can have the machine's own network."""
        has_denied = any(rule.kind == "host" for rule in self._approvals.policy.deny)
        return self._network.mode == v1.NETWORK_MODE_ALL and not has_denied

    async def refusal(self, host: Host) -> str:
        """Says why the host may not be reached, or returns "" if it may."""
        if host not in self._decisions:
            if len(self._decisions) >= _MAX_REMEMBERED:
                return f"The sandbox refused {host}, as one command has asked for too many hosts."
            self._decisions[host] = self._tasks.spawn(self._decide(host))
        decision = self._decisions[host]
        await asyncio.wait([decision])
        return (
            f"The request for {host} was withdrawn." if decision.cancelled() else decision.result()
        )

    def forget(self) -> None:
        """Drops the decisions, and withdraws each request that still waits for a person."""
        for decision in self._decisions.values():
            decision.cancel()
        self._decisions.clear()

    def forget_decided(self) -> None:
        """Drops the decisions that have been made."""
        self._decisions = {host: it for host, it in self._decisions.items() if not it.done()}

    async def _decide(self, host: Host) -> str:
        act = Act(host=host)
        if words := self._approvals.denial(act, f"a connection to {host}."):
            return words
        if self._network.mode == v1.NETWORK_MODE_ALL or await self._is_listed(host):
            return ""
        why = f"The session's network is limited to: {describe_network(self._network)}."
        if self._network.mode == v1.NETWORK_MODE_NONE:
            why = "The session has no network."
        else:
            arguments = json.dumps({"host": host.name, "port": host.port})
            title = host.name if host.port in (80, 443) else str(host)
            request = Approval(_TOOL_NAME, title, arguments, why)
            decision = await self._approvals.decide(request, act, self._ask or _nobody)
            if decision.allow:
                return ""
            why = f"The user did not allow it. {decision.message}".strip() if self._ask else why
        self._on_refusal(words := f"The sandbox refused a connection to {host}. {why}")
        return words

    async def _is_listed(self, host: Host) -> bool:
        if any(each.covers(host) for each in self._listed):
            return True
        for name in self._sets:
            if host in await self._hosts_of_set(name):
                return True
        return False


async def _nobody(_: Approval) -> v1.InteractionResponse:
    return v1.InteractionResponse()
