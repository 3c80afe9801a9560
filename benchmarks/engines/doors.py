"""What the gateway and `omniloop acp` add to a turn, beside the same turn over gRPC."""

import json
import subprocess
import time
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from itertools import count

from benchmarks.engines.agent import Agent
from benchmarks.engines.contenders import Omniloop, summary
from benchmarks.measure import Result, alternating, require
from tests.cli.harness import OMNILOOP
from tests.gateway.harness import gateway

_WORDS = 5
_PAUSE_SECONDS = 0.03


class _OverHttp(Omniloop):
    name = "gateway"

    def __init__(self, client, url, token, **options):
        super().__init__(client, **options)
        self.connection = HTTPConnection(url.removeprefix("http://"))
        self._headers = {"Authorization": f"Bearer {token}"}

    def ask(self, prompt):
        body = json.dumps({"content": [{"text": prompt}]}).encode()
        path = f"/v1/sessions/{self._session_id}/prompt"
        self.connection.request("POST", path, body, self._headers)
        for line in self.connection.getresponse():
            event = json.loads(line[5:]) if line.startswith(b"data:") else {}
            if text := event.get("chunk", {}).get("textDelta"):
                yield text


class _OverAcp(Agent):
    name = "acp"

    def __init__(self, system, engine, cwd, model):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        command = [OMNILOOP, "acp", "-e", engine, "-m", model, "--approvals", "never"]
        self.process = subprocess.Popen(command, env=system.env, **pipes)
        self._cwd, self._ids, self._session_id = cwd, count(), None
        self._call("initialize", protocolVersion=1)

    def open(self):
        self._session_id = self._call("session/new", cwd=str(self._cwd), mcpServers=[])["sessionId"]

    def ask(self, prompt):
        blocks = [{"type": "text", "text": prompt}]
        for message in self._messages("session/prompt", sessionId=self._session_id, prompt=blocks):
            update = message.get("params", {}).get("update", {})
            if update.get("sessionUpdate") == "agent_message_chunk":
                yield update["content"]["text"]

    def close(self):
        self._call("session/delete", sessionId=self._session_id)

    def _call(self, method, **params):
        return list(self._messages(method, **params))[-1]["result"]

    def _messages(self, method, **params):
        request = {"jsonrpc": "2.0", "id": next(self._ids), "method": method, "params": params}
        self.process.stdin.write(json.dumps(request).encode() + b"\n")
        self.process.stdin.flush()
        for message in map(json.loads, self.process.stdout):
            require("error" not in message, f"omniloop acp refused {method}: {message}")
            yield message
            if "result" in message:
                return


def run(bench):
    engine = "pi" if "pi" in bench.engines else bench.engines[0]
    with bench.system([engine]) as system, ExitStack() as stack:
        place = {"engine": engine, "cwd": bench.new_folder(), "model": system.model_for(engine)}
        client, running = stack.enter_context(system.client()), stack.enter_context(gateway(system))
        grpc, http = (
            Omniloop(client, **place),
            _OverHttp(client, running.url, system.token, **place),
        )
        grpc.name, acp = "gRPC", _OverAcp(system, **place)
        stack.enter_context(closing(http.connection))
        stack.enter_context(acp.process)
        times, rates = (_medians(sample, bench, [grpc, http, acp]) for sample in (_times, _rates))
    for door in (http.name, acp.name):
        yield Result(
            "First token through a door, over gRPC",
            times[door] - times["gRPC"],
            "ms",
            at_most=3,
            subject=door,
            compared={name: times[name] for name in (door, "gRPC")},
            compared_unit="ms",
        )
        yield Result(
            "Long answer through a door, share of gRPC's rate",
            rates[door] / rates["gRPC"],
            "",
            at_least=0.9,
            subject=door,
            compared={name: rates[name] for name in (door, "gRPC")},
            compared_unit="deltas/s",
        )


def _medians(sample, bench, agents):
    figures = {agent.name: [] for agent in agents}
    for agent, figure in sample(bench, agents):
        figures[agent.name].append(figure)
    return summary(figures)[0]


def _times(bench, agents):
    for agent in agents:
        agent.open()
        for _ in range(bench.size(5, 1)):
            agent.timed(_WORDS)
    bench.settle()
    for agent in alternating(agents, bench.size(61, 1)):
        yield agent, agent.timed(_WORDS).first_token * 1000
        time.sleep(_PAUSE_SECONDS)
    for agent in agents:
        agent.close()


def _rates(bench, agents):
    words = bench.size(20_000, 200)
    for agent in alternating(agents, bench.size(7, 1)):
        agent.timed(1, opening=True)
        bench.settle()
        yield agent, words / agent.timed(words).whole
        agent.close()
