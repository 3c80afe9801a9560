"""What a check is, and how it can come out."""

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
    """One thing that a router relies on."""

    text: str
    check: Check
    needs: Capability | None = None


class Promises(list[Promise]):
    """Promises in the order of their checks."""

    def add(self, text: str, needs: Capability | None = None) -> Callable[[Check], Check]:
        """Decorates a check."""

        def register(check: Check) -> Check:
            self.append(Promise(text, check, needs))
            return check

        return register


class Verdict(StrEnum):
    """How a check came out."""

    KEPT = "kept"
    BROKEN = "broken"
    SKIPPED = "skipped"


@dataclass(frozen=True)
class Outcome:
    """A promise's verdict, with the reason unless it was kept."""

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
