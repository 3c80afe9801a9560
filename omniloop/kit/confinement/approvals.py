"""Decides on an approval by the session's rules, or else asks a person."""

from collections.abc import Awaitable, Callable
from dataclasses import replace

from omniloop import v1
from omniloop.content.text import head
from omniloop.kit.confinement import rules
from omniloop.kit.confinement.policy import Policy
from omniloop.kit.driver import Approval
from omniloop.kit.reports import Notice
from omniloop.permissions import Rule

Ask = Callable[[Approval], Awaitable[v1.InteractionResponse]]

_MAX_QUOTED_BYTES = 500


class Approvals:
    """Holds one conversation's rules, and logs each use of one."""

    def __init__(self, policy: Policy, notify: Callable[[Notice], None]) -> None:
        self.policy = policy
        self._notify = notify

    def denial(self, act: rules.Act, what: str) -> str:
        """Returns the words with which a deny rule refuses the act, if one does."""
        if (rule := rules.denying(self.policy.deny, act)) is None:
            return ""
        words = f"The rule {rule} refuses {head(what, _MAX_QUOTED_BYTES)}"
        self._notify(Notice("rule", words, rules=[str(rule)]))
        return words

    async def decide(self, request: Approval, act: rules.Act, ask: Ask) -> v1.Decision:
        """Applies the deny rules, then the allow rules, and only then asks."""
        if words := self.denial(act, request.title):
            return v1.Decision(message=words)
        if found := [*map(str, rules.allowing(self.policy.allow, act))]:
            what = head(request.title, _MAX_QUOTED_BYTES)
            self._notify(Notice("rule", f"Allowed by {', '.join(found)}: {what}", rules=found))
            return v1.Decision(allow=True)
        suggested = [*map(str, rules.suggestions(act))]
        decision = (await ask(replace(request, suggested_rules=suggested))).decision
        if decision.allow and decision.remember:  # The router stores them for later turns.
            allow = (*self.policy.allow, *map(Rule.read, decision.remember))
            self.policy = replace(self.policy, allow=allow)
        return decision
