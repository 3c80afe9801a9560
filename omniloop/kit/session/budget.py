"""Counts what a prompt spends, and stops its turns when its budget has run out."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from omniloop import v1
from omniloop.content.usage import total_tokens
from omniloop.kit.events.session_log import SessionLog
from omniloop.kit.events.transcript import Transcript
from omniloop.models import cost_of


@dataclass
class _Account:
    """One prompt's budget, and what has been spent of it."""

    budget: v1.Budget
    deadline: float
    """On the event loop's clock."""
    steps: set[str] = field(default_factory=set)
    tokens_of_ended_turns: int = 0
    cost_of_ended_turns: float = 0.0


@dataclass
class _Spender:
    """A running turn that is charged to an account."""

    turn_id: str
    transcript: Transcript
    account: _Account
    origin: "_Spender | None"
    """For a subagent, the session's own turn that led to it."""
    is_stopped: bool = False
    timer: asyncio.TimerHandle | None = None
    ended: asyncio.Event = field(default_factory=asyncio.Event)
    replies: set[str] = field(default_factory=set)

    @property
    def has_open_calls(self) -> bool:
        return bool(self.transcript.turn and self.transcript.turn.open_calls)


class Spending:
    """For one session. A prompt pays for its turn, its subagents and the turns that they cause.

    `stop` is given a turn's id and how it is to end.
    """

    def __init__(self, log: SessionLog, stop: Callable[[str, v1.TurnEnded], None]) -> None:
        self.prices: Sequence[v1.Price] = ()
        """These price the tokens so far, for an agent that states a cost only at a turn's end."""
        self._log = log
        self._stop_turn = stop
        self._latest: _Account | None = None
        self._spenders: dict[str, _Spender] = {}
        self._parents: dict[str, _Spender | None] = {}
        """By the session id of each subagent that is about to begin."""

    @property
    def is_metered(self) -> bool:
        """Whether any model call might have to be held back."""
        accounts = (self._latest, *(spender.account for spender in self._spenders.values()))
        budgets = (account.budget for account in accounts if account)
        return any(each.max_steps or each.max_tokens or each.max_cost for each in budgets)

    def open_account(self, budget: v1.Budget) -> None:
        """Comes just before each prompt's turn begins."""
        deadline = asyncio.get_running_loop().time() + budget.max_seconds
        self._latest = _Account(budget, deadline) if budget.ListFields() else None

    def admits_step(self, turn_id: str) -> bool:
        """The agent is about to call its model. Stops the turn if it may not."""
        return not (spender := self._spenders.get(turn_id)) or not self._stop_if_spent(spender)

    async def before_model_call(self, subagent: str | None) -> None:
        """See `Kit`."""
        turn = self._log.subagents.get(subagent or "", self._log.main).turn
        spender = self._spenders.get(turn.id) if turn else None
        if spender and (stopped := self._stop_if_spent(spender)):
            await stopped.ended.wait()

    def observe(self, event: v1.Event) -> None:
        """Takes each event of the session and of its subagents."""
        if not (self._latest or self._spenders):
            return
        kind, spender = event.WhichOneof("kind"), self._spenders.get(event.turn_id)
        if kind == "turn_started":
            self._turn_started(event)
        elif kind == "subagent_started":
            self._parents[event.subagent_started.session_id] = spender
        elif spender is None:
            return
        elif kind == "chunk":
            self._reply_seen(spender, event.chunk.message_id)
        elif kind == "message":
            self._message(spender, event.message)
        elif kind == "attempt_discarded":
            spender.account.steps.discard(event.attempt_discarded.message_id)
        elif kind == "turn_ended":
            spender.account.tokens_of_ended_turns += total_tokens(event.turn_ended.usage)
            spender.account.cost_of_ended_turns += self._cost(event.turn_ended.usage)
            self._spenders.pop(spender.turn_id).ended.set()
            if spender.timer:
                spender.timer.cancel()

    def _turn_started(self, event: v1.Event) -> None:
        main, transcript = self._log.main, self._log.with_turn(event.turn_id)
        assert transcript
        account = self._latest
        parent = self._spenders.get(main.turn.id) if main.turn else None
        if event.session_id in self._parents:
            parent = self._parents.pop(event.session_id)
            account = parent.account if parent else None
        if account is None:
            return
        origin = (parent.origin or parent) if parent else None
        spender = _Spender(event.turn_id, transcript, account, origin)
        self._spenders[spender.turn_id] = spender
        if account.budget.max_seconds:
            spender.timer = asyncio.get_running_loop().call_at(
                account.deadline, self._stop, spender, v1.TURN_END_REASON_TIME_BUDGET
            )
        if transcript is main:
            self._stop_if_spent(spender)

    def _message(self, spender: _Spender, message: v1.Message) -> None:
        if message.role == v1.ROLE_TOOL:
            if not spender.has_open_calls and not message.outcome_unknown:
                self._stop_if_spent(spender)
        elif message.source.kind == "model":
            self._reply_seen(spender, message.id)

    def _reply_seen(self, spender: _Spender, message_id: str) -> None:
        if message_id not in spender.replies:
            spender.replies.add(message_id)
            # While a call is open, a "reply" is that tool calling others. No model was called.
            if not spender.has_open_calls:
                self._stop_if_spent(spender)
                spender.account.steps.add(message_id)

    def _stop_if_spent(self, spender: _Spender) -> _Spender | None:
        account = spender.account
        if 0 < account.budget.max_steps <= len(account.steps):
            return self._stop(spender, v1.TURN_END_REASON_STEP_BUDGET)
        running = [s.transcript.usage for s in self._spenders.values() if s.account is account]
        tokens = account.tokens_of_ended_turns + sum(map(total_tokens, running))
        if 0 < account.budget.max_tokens <= tokens:
            return self._stop(spender, v1.TURN_END_REASON_TOKEN_BUDGET)
        if (
            0
            < account.budget.max_cost
            <= account.cost_of_ended_turns + sum(map(self._cost, running))
        ):
            return self._stop(spender, v1.TURN_END_REASON_COST_BUDGET)
        return None

    def _cost(self, usage: v1.Usage) -> float:
        is_stated = usage.HasField("cost_usd") or not self.prices
        return usage.cost_usd if is_stated else cost_of(usage, self.prices[:1])

    def _stop(self, spender: _Spender, reason: v1.TurnEndReason.ValueType) -> _Spender:
        """Returns the turn that it stops. To stop a running turn is to stop its subagents."""
        origin = spender.origin
        if origin and (origin.is_stopped or not origin.ended.is_set()):
            spender = origin
        if not spender.is_stopped:
            spender.is_stopped = True
            self._stop_turn(spender.turn_id, v1.TurnEnded(reason=reason))
        return spender
