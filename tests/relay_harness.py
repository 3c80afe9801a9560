"""A relay in the test's own event loop, and a provider that answers with the bytes it is given."""

import json
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from inspect import iscoroutinefunction

import aiohttp
from aiohttp import web

from omniloop import v1
from omniloop.kit.redaction import Redactor
from omniloop.kit.relay.caller import Caller
from omniloop.kit.relay.outgoing import Target
from omniloop.kit.relay.server import Relay
from omniloop.vocabulary import Api

KEY = "sk-made-up-provider-key"
MESSAGES, RESPONSES, CHAT = Api.ANTHROPIC_MESSAGES, Api.OPENAI_RESPONSES, Api.OPENAI_COMPLETIONS
PATHS = {MESSAGES: "/v1/messages", RESPONSES: "/responses", CHAT: "/chat/completions"}
HELLO = {"model": "m", "messages": [{"role": "user", "content": "Hello"}], "stream": True}


def sse(*events):
    return "".join(
        f"data: {e if isinstance(e, str) else json.dumps(e)}\n\n" for e in events
    ).encode()


def chunk(finish_reason=None, **delta):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}


USAGE_CHUNK = {"choices": [], "usage": {"prompt_tokens": 1000, "completion_tokens": 100}}
GOOD_CHAT = sse(chunk(content="Hi"), chunk("stop"), USAGE_CHUNK, "[DONE]")


def error(status, message, **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return web.json_response({"error": {"message": message}}, status=status, headers=headers)


@dataclass
class Seen:
    path: str
    headers: dict
    data: bytes

    @property
    def body(self):
        return json.loads(self.data)


@dataclass
class Server:
    """Gives its `answers` in order, and then the last again. A function gets the request."""

    answers: list
    seen: list = field(default_factory=list)
    port: int = 0

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    async def handle(self, request):
        self.seen.append(Seen(request.raw_path, request.headers, await request.read()))
        answer = self.answers.pop(0) if len(self.answers) > 1 else self.answers[0]
        if iscoroutinefunction(answer):
            return await answer(request)
        answer = answer(self.seen[-1]) if callable(answer) else answer
        if isinstance(answer, bytes):
            return web.Response(body=answer, content_type="text/event-stream")
        return web.Response(status=answer.status, body=answer.body, headers=answer.headers)


@asynccontextmanager
async def answering(*answers, tls=None):
    server = Server(list(answers))
    runner = web.ServerRunner(web.Server(server.handle, access_log=None), shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
    server.port = runner.addresses[0][1]
    try:
        yield server
    finally:
        await runner.cleanup()


class Agent:
    """Calls the relay as an agent would. `reports` has what the relay has put in its log."""

    def __init__(self, relay, http, target):
        self.reports = []
        redactor = Redactor()
        redactor.learn_route(target.route)
        self.caller = Caller(target, redactor, lambda report, _: self.reports.append(report))
        self.route = relay.admit(self.caller)
        self._http = http

    @property
    def notices(self):
        return [report.text for report in self.reports]

    async def call(self, body=HELLO, path=None, **headers):
        """Returns the status and the bytes. The status is None if the relay hung up."""
        url = self.route.base_url + (path or PATHS[self.route.api])
        headers["authorization"] = f"Bearer {self.route.api_key}"
        data = body if isinstance(body, bytes) else json.dumps(body)
        try:
            async with self._http.post(url, data=data, headers=headers) as reply:
                return reply.status, await reply.read()
        except aiohttp.ClientError:
            return None, b""

    async def failure(self, body=HELLO):
        """Makes a call that must fail for good, and returns the error for the log."""
        status, _ = await self.call(body)
        assert status != 200
        return self.caller.end_turn(None)


@asynccontextmanager
async def relaying():
    """Gives a function that makes an `Agent`, from the fields of its route."""
    relay = Relay(Redactor())
    await relay.start()
    async with aiohttp.ClientSession() as http:

        def agent(base_url, api=CHAT, speaks=None, model=None, effort="", **fields):
            route = v1.Route(name="r", api=api, base_url=base_url, **{"api_key": KEY, **fields})
            model = model or v1.ModelDescription(images=True)
            return Agent(relay, http, Target(route, model, speaks or api, effort))

        agent.relay = relay
        try:
            yield agent
        finally:
            await relay.close()
