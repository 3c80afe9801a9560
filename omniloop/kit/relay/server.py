"""The HTTP server on loopback that agents call in place of their providers."""

import re
from urllib.parse import urlsplit

from aiohttp import web

from omniloop import v1
from omniloop.kit.redaction import Redactor
from omniloop.kit.relay import answers
from omniloop.kit.relay.call import Call
from omniloop.kit.relay.caller import Caller
from omniloop.kit.relay.outgoing import Outgoing, forwarded, is_model_call
from omniloop.kit.relay.provider.client import CallFailedError, Providers
from omniloop.limits import MAX_NATIVE_LINE_BYTES
from omniloop.service.port_marks import PortMark


class Relay:
    """One server for all of a service's sessions."""

    def __init__(self, redactor: Redactor) -> None:
        self.providers = Providers(redactor)
        self._origin = ""
        self._mark: PortMark | None = None
        self._callers: dict[str, Caller] = {}
        # When the agent hangs up, so does the relay, and the provider stops generating.
        server = web.Server(self._serve, access_log=None, handler_cancellation=True)
        self._runner = web.ServerRunner(server, shutdown_timeout=1)

    async def start(self) -> None:
        """Listens on a free port of loopback."""
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        port = self._runner.addresses[0][1]
        self._origin, self._mark = f"http://127.0.0.1:{port}", PortMark(port)

    async def close(self) -> None:
        """Stops listening, and closes the connections to providers."""
        await self._runner.cleanup()
        if self._mark:
            self._mark.close()
        await self.providers.close()

    def admit(self, caller: Caller) -> v1.Route:
        """Lets a conversation make calls. Returns the route for its driver, which has no secret."""
        self._callers[caller.token] = caller
        route = caller.target.route
        # Pi and dsh adapt their calls to a provider by looking for its name in the URL.
        host = re.sub(r"[^a-z0-9.-]", "_", urlsplit(route.base_url).hostname or "")
        return v1.Route(
            name=route.name,
            api=caller.target.engine_api,
            base_url=f"{self._origin}/{host}",
            api_key=caller.token,
            region=route.region,
            # An agent retries only a reply that broke off. It must come back once, to learn why.
            max_retries=max(route.max_retries, route.max_busy_retries, 1),
            context_window=route.context_window,
            max_output_tokens=route.max_output_tokens,
            betas=route.betas,
        )

    def revoke(self, caller: Caller) -> None:
        """Refuses the caller's token from now on."""
        caller.is_admitted = False
        self._callers.pop(caller.token, None)

    async def _serve(self, http: web.BaseRequest) -> web.StreamResponse:
        bearer = http.headers.get("authorization", "").removeprefix("Bearer ")
        key = http.headers.get("x-api-key") or http.headers.get("x-goog-api-key", "")
        caller = self._callers.get(bearer or key)
        if caller is None:
            raise web.HTTPUnauthorized
        path = "/" + http.raw_path.removeprefix("/").partition("/")[2]
        if http.method != "POST" or ".." in http.path.split("/"):
            raise web.HTTPNotFound
        body = await http.clone(client_max_size=MAX_NATIVE_LINE_BYTES).read()
        try:
            if not is_model_call(path):
                return await self._count_tokens(
                    caller, Outgoing(path, forwarded(http.headers), body)
                )
            body = await caller.hooks.before_call(http.headers, body)
            return await Call(self.providers, caller, http, path, body).run()
        except ConnectionError:  # The agent has hung up.
            return answers.hang_up(http)

    async def _count_tokens(self, caller: Caller, request: Outgoing) -> web.Response:
        """Is the one other call that a token allows. It must not manage files or keys."""
        if not re.search(r"/count[_-]tokens(\?|$)", request.path):
            raise web.HTTPNotFound
        if caller.target.is_translated or caller.target.is_claude_on_vertex:
            return answers.token_count(request.body)
        try:
            async with await self.providers.call(caller.target.route, request) as reply:
                return web.Response(body=await reply.read(), headers=forwarded(reply.headers))
        except CallFailedError:
            return answers.token_count(request.body)
