"""Defines a promise, the check of it, and the outcomes that a check can have."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from enum import StrEnum
from typing import TYPE_CHECKING

import grpc

from omniloop.capabilities import Capability
from omniloop.service.status import CallError, Reason

if TYPE_CHECKING:
    from omniloop.testing.conformance.trial import Trial

Check = Callable[["Trial"], Awaitable[None]]


class BrokenPromiseError(Exception):
    """The service did not keep the promise. The message says what it did."""


class NotApplicableError(Exception):
    """The promise is not about this engine. The message says why."""


@dataclass(frozen=True)
class Promise:
    """A promise is one thing that a router relies on, with the check of it."""

    text: str
    check: Check
    needs: Capability | None = None


class Promises(list[Promise]):
    """Lists promises in the order in which they are checked."""

    def add(self, text: str, needs: Capability | None = None) -> Callable[[Check], Check]:
        """Returns a decorator that adds its function as the check of a promise."""

        def register(check: Check) -> Check:
            self.append(Promise(text, check, needs))
            return check

        return register


class Verdict(StrEnum):
    """A verdict says how a check came out."""

    KEPT = "kept"
    BROKEN = "broken"
    SKIPPED = "skipped"


@dataclass(frozen=True)
class Outcome:
    """An outcome is a promise's verdict, with the reason unless the promise was kept."""

    promise: str
    verdict: Verdict
    why: str = ""


def require(condition: object, otherwise: str) -> None:
    """Fails the check, in these words, unless the condition holds."""
    if not condition:
        raise BrokenPromiseError(otherwise)


async def require_refusal(call: Awaitable[object], reason: Reason, what: str) -> None:
    """Fails the check unless the call is refused for this reason, with that reason's code."""
    expected = CallError(reason, "")
    try:
        await call
    except grpc.RpcError as error:
        got = CallError.from_rpc(error)
        require(
            (got.code, got.reason) == (expected.code, reason),
            f"{what} gave {got.code.name} with the reason {got.reason or 'missing'}, "
            f"not {expected.code.name} with {reason}.",
        )
    else:
        raise BrokenPromiseError(f"{what} was not refused.")
