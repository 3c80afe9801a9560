"""Adds the clients' methods for tokens."""

from omniloop import v1
from omniloop.client.api import Api, TurnT
from omniloop.client.blocking import blocking_or_async
from omniloop.errors import OmniloopError

SCOPES = {"read": v1.SCOPE_READ, "run": v1.SCOPE_RUN, "admin": v1.SCOPE_ADMIN}


class TokenApi(Api[TurnT]):
    """These methods need the scope "admin"."""

    @blocking_or_async
    async def create_token(
        self, name: str, *, scope: str = "run", lifetime_seconds: float | None = None
    ) -> str:
        """Makes a token and returns its secret, which the router can never show again."""
        if (word := scope.strip().lower()) not in SCOPES:
            raise OmniloopError(f"There is no scope {scope!r}. Choose from {', '.join(SCOPES)}.")
        made: v1.CreateTokenResponse = await self._call(
            v1.CreateTokenRequest,
            repeatable=False,
            name=name,
            scope=SCOPES[word],
            lifetime_seconds=lifetime_seconds,
        )
        return made.secret

    @blocking_or_async
    async def list_tokens(self) -> list[v1.Token]:
        """Returns the tokens that `create_token` has made, in order of name."""
        return list((await self._call(v1.ListTokensRequest)).tokens)

    @blocking_or_async
    async def revoke_token(self, name: str) -> None:
        """Deletes a token, and ends its open streams."""
        await self._call(v1.RevokeTokenRequest, repeatable=False, name=name)
