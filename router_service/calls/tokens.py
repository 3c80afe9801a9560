"""Makes, lists and revokes the hosts' tokens."""

import re
import secrets
from datetime import timedelta
from functools import partial
from typing import Any

from omniloop import v1
from omniloop.service.status import CallError, Reason
from router_service.calls.base import Calls
from router_service.policy.validation import check_fields, invalid
from router_service.store import Transaction

MAX_TOKENS = 10_000
_LONGEST_LIFETIME = timedelta(days=36_500)
_NAME = re.compile(r"[a-z0-9][a-z0-9_.@-]{0,63}")


class TokenCalls(Calls):
    """Serves the calls about tokens."""

    async def CreateToken(
        self, request: v1.CreateTokenRequest, context: Any
    ) -> v1.CreateTokenResponse:
        name, seconds = request.name.strip().lower(), request.lifetime_seconds
        if not _NAME.fullmatch(name):
            raise invalid("A token's name must be up to 64 letters, digits, '.', '-', '_' and '@'.")
        if request.scope not in v1.Scope.values():
            raise invalid("scope is unknown.")
        if not 0 <= seconds <= _LONGEST_LIFETIME.total_seconds():
            raise invalid("lifetime_seconds must be from 0, which is for ever, to 100 years.")
        lifetime = timedelta(seconds=seconds) if seconds else None
        secret = f"omniloop_{secrets.token_urlsafe(32)}"

        def add(transaction: Transaction) -> v1.Token | None:
            tokens = transaction.tables.tokens
            if tokens.has(name):
                raise invalid(f"There is a token named {name}. Revoke it, or take another name.")
            if tokens.count() >= MAX_TOKENS:
                raise invalid(f"There can be {MAX_TOKENS:,} tokens at most. Revoke some.")
            tokens.add(name, secret.encode(), request.scope or v1.SCOPE_RUN, lifetime)
            return tokens.with_secret(secret.encode())

        return v1.CreateTokenResponse(token=await self._store.write(add), secret=secret)

    async def ListTokens(
        self, request: v1.ListTokensRequest, context: Any
    ) -> v1.ListTokensResponse:
        tokens = await self._store.read_in_thread(lambda tables: tables.tokens.listed())
        return v1.ListTokensResponse(tokens=tokens)

    async def RevokeToken(
        self, request: v1.RevokeTokenRequest, context: Any
    ) -> v1.RevokeTokenResponse:
        check_fields(request)
        name = request.name.strip().lower()

        def revoke(transaction: Transaction) -> None:
            if not transaction.tables.tokens.delete(name):
                raise CallError(Reason.TOKEN_NOT_FOUND, f"There is no token {name[:100]!r}.")
            transaction.on_commit.append(partial(self._core.token_streams.end, name))

        await self._store.write(revoke)
        return v1.RevokeTokenResponse()
