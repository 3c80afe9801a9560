"""What the kit's relay adds to a model call's first token, with translation and without."""

import asyncio
import json
import subprocess
import sys
import time
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from statistics import median
from urllib.parse import urlsplit

import uvloop

from benchmarks.measure import Result, alternating, require
from benchmarks.model import asking_for
from omniloop import v1
from omniloop.kit.redaction import Redactor
from omniloop.kit.relay.caller import Caller
from omniloop.kit.relay.outgoing import Target, outgoing
from omniloop.kit.relay.server import Relay
from omniloop.models import describe_model
from omniloop.vocabulary import Api

_MODEL = "claude-sonnet-4-5"
_ENGINE_API = Api.ANTHROPIC_MESSAGES
_PAUSE_SECONDS = 0.005


def _request():
    """Is about as large as Claude Code's request after ten steps."""
    schema = {"type": "object", "properties": {"path": {"type": "string"}}}
    tools = [
        {"name": f"t{n}", "description": "word " * 400, "input_schema": schema} for n in range(20)
    ]
    messages = [{"role": "user", "content": "Begin."}]
    for number in range(10):
        use = {"type": "tool_use", "id": f"c{number}", "name": "t0", "input": {"path": "x"}}
        result = {"type": "tool_result", "tool_use_id": use["id"], "content": "line\n" * 400}
        messages += [{"role": "assistant", "content": [use]}, {"role": "user", "content": [result]}]
    messages.append({"role": "user", "content": asking_for(5)})
    fields = {"system": "word " * 2000, "tools": tools, "messages": messages, "max_tokens": 1000}
    return json.dumps({"model": _MODEL, **fields, "stream": True}, separators=(",", ":")).encode()


def _target(api, base_url):
    route = v1.Route(api=api, base_url=base_url, api_key="made-up")
    return Target(route, describe_model(_MODEL), _ENGINE_API)


def _first_token_ms(connection, path, token, body):
    started = time.perf_counter()
    connection.request("POST", path, body, {"authorization": f"Bearer {token}"})
    reply, seen = connection.getresponse(), b""
    while b"w0 " not in seen:
        require(data := reply.read1(), f"The reply has no text: {seen!r}")
        seen += data
    elapsed = time.perf_counter() - started
    require(b"w4 " in seen + reply.read(), "The reply was not whole.")
    time.sleep(_PAUSE_SECONDS)
    return 1000 * elapsed


def _measure(bench, api):
    base_url, body = bench.model.base_url(api), _request()
    direct = outgoing(_target(api, base_url), "/v1/messages", {}, body)
    command = [sys.executable, "-m", __name__, api, base_url]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, cwd=Path(__file__).parents[2], **pipes) as process:
        relay_url, token = json.loads(process.stdout.readline())
        model, relay = urlsplit(base_url), urlsplit(relay_url)
        with (
            closing(HTTPConnection(model.netloc)) as to_model,
            closing(HTTPConnection(relay.netloc)) as to_relay,
        ):
            calls = {
                "relay": (to_relay, f"{relay.path}/v1/messages", token, body),
                "direct": (to_model, model.path + direct.path, "made-up", direct.body),
            }
            times = {name: [] for name in calls}
            for name in alternating(calls, bench.size(201, 1)):
                times[name].append(_first_token_ms(*calls[name]))
    return {name: median(each) for name, each in times.items()}


def run(bench):
    for api in Api:
        times, is_translated = _measure(bench, api), api != _ENGINE_API
        yield Result(
            "The kit's relay, added to a first token",
            times["relay"] - times["direct"],
            "ms",
            at_most=3 if is_translated else 1,
            subject=f"translating into {api}" if is_translated else "not translating",
            compared=times,
            compared_unit="ms",
        )


async def _serve(api, base_url):
    relay = Relay(Redactor())
    await relay.start()
    route = relay.admit(Caller(_target(api, base_url), Redactor(), print))
    print(json.dumps([route.base_url, route.api_key]), flush=True)
    await asyncio.to_thread(sys.stdin.read)
    await relay.close()


if __name__ == "__main__":
    uvloop.run(_serve(*sys.argv[1:]))  # as a service does
