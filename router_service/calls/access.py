"""Lets in the calls that bring a token from `CreateToken`, as far as its scope goes."""

from typing import Any

from omniloop import v1
from omniloop.service.guard import Guard
from omniloop.service.status import CallError, Reason
from router_service.core import Core
from router_service.policy.scopes import SCOPES
from router_service.store.table import enum_word
from router_service.token_streams import seconds_left


class Access(Guard):
    """The router's own token may make every call. Any other may make those of its scope."""

    def __init__(self, own_token: str, core: Core) -> None:
        super().__init__(own_token, "`omniloop token` prints the router's.")
        self._core = core

    def admit_other(self, token: bytes, method: str, handler: Any) -> Any:
        """Checks the token's scope, and ties a stream to the token."""
        if (found := self._core.store.committed.tokens.with_secret(token)) is None:
            return super().admit_other(token, method, handler)
        if seconds_left(found) == 0:
            raise CallError(Reason.BAD_TOKEN, f"The token {found.name} has expired.")
        call = method.rpartition("/")[2]
        if found.scope < (needed := SCOPES.get(call, v1.SCOPE_ADMIN)):
            words = f"{call} needs the scope {enum_word(v1.Scope, needed)}"
            raise CallError(Reason.NOT_ALLOWED, f"{words}, which the token {found.name} lacks.")
        if not (handle := handler.unary_stream):
            return handler
        streams = self._core.token_streams
        return handler._replace(
            unary_stream=lambda *call: streams.while_valid(token, handle(*call))
        )
