"""Has sandbox-agent, another server for coding agents, drive the same Pi through pi-acp."""

import http.client
import json
import os
import queue
import shlex
import signal
import socket
import subprocess
import threading
import time
from contextlib import suppress
from itertools import count, islice

import psutil

from benchmarks.engines.agent import Agent, scratch_environment
from benchmarks.engines.bare import PI_VARIABLES, BarePi, pi_command, set_up_pi, write
from benchmarks.measure import Unsound, require
from omniloop.install.environment import share_dir
from omniloop.testing.system import ROUTES

_PACKAGES = share_dir() / "bench/node_modules"
_PATIENCE_SECONDS = 60
_READ_BYTES = 1 << 18


def find_server():
    """Returns the program, once `make bench` has installed it."""
    return next(_PACKAGES.glob("@sandbox-agent/cli-*/bin/sandbox-agent"), None)


class SandboxAgent(Agent):
    """The server runs from the start, as omniloop does. `stop` ends it."""

    name = "sandbox-agent"
    is_peer = True

    def __init__(self, bench, workspace):
        self._workspace = workspace
        self._numbers = count()
        self._path = None
        with socket.create_server(("127.0.0.1", 0)) as vacant:
            self._port = vacant.getsockname()[1]
        home = bench.new_folder()
        self._server = subprocess.Popen(
            [find_server(), "server", "--no-telemetry", "--no-token", f"--port={self._port}"],
            cwd=home,
            env=_set_up(home, bench.model.base_url(ROUTES[BarePi.route][0])),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        self._wait_until_it_listens()

    def stop(self):
        with suppress(ProcessLookupError):
            os.killpg(self._server.pid, signal.SIGKILL)
        self._server.wait()

    def open(self):
        self._path = f"/v1/acp/s{next(self._numbers)}"
        self._connection = self._connect()
        self._post("initialize", protocolVersion=1, clientCapabilities={})
        self._result()
        self._stream = _EventStream(self._port, self._path)
        self._post("session/new", cwd=str(self._workspace), mcpServers=[])
        self._session_id = self._result()["sessionId"]

    def ask(self, prompt):
        content = [{"type": "text", "text": prompt}]
        call_id = self._post("session/prompt", sessionId=self._session_id, prompt=content)
        events = self._stream.until_answered(call_id)
        texts = (text for event in events if (text := _text_in(event)))
        yield from islice(texts, 1)
        # The rest waits unparsed, so that we take no processor from a server that drops events.
        self._result()
        yield from texts

    def close(self):
        path, self._path = self._path, None
        if path:
            self._stream.close()
            self._connection.close()
            # Its own call to end a session, DELETE, does not return.
            for process in psutil.Process(self._server.pid).children(recursive=True):
                with suppress(psutil.Error):
                    process.kill()

    def _connect(self):
        return http.client.HTTPConnection("127.0.0.1", self._port, timeout=_PATIENCE_SECONDS)

    def _post(self, method, **params):
        call_id = next(self._numbers)
        body = json.dumps({"jsonrpc": "2.0", "id": call_id, "method": method, "params": params})
        headers = {"Content-Type": "application/json"}
        self._connection.request("POST", f"{self._path}?agent=pi", body.encode(), headers)
        return call_id

    def _result(self):
        reply = json.load(self._connection.getresponse())
        require("result" in reply, f"sandbox-agent answered {reply}")
        return reply["result"]

    def _wait_until_it_listens(self):
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while self._server.poll() is None and time.monotonic() < deadline:
            with suppress(OSError), socket.create_connection(("127.0.0.1", self._port)):
                return
            time.sleep(0.05)
        self.stop()
        raise Unsound("sandbox-agent did not start.")


class _EventStream:
    """A thread that does nothing else takes the server-sent events off the socket as raw bytes."""

    def __init__(self, port, path):
        self._socket = socket.create_connection(("127.0.0.1", port))
        # HTTP/1.0, so that the body comes without chunk framing.
        self._socket.sendall(f"GET {path} HTTP/1.0\r\nAccept: text/event-stream\r\n\r\n".encode())
        self._received = queue.SimpleQueue()
        self._lines = self._split()
        threading.Thread(target=self._drain, daemon=True).start()

    def until_answered(self, call_id):
        """The answer to a call is itself an event, behind all that the call gave rise to."""
        for line in self._lines:
            if line.startswith(b"data:"):
                event = json.loads(line.removeprefix(b"data:"))
                if event.get("id") == call_id:
                    return
                yield event

    def close(self):
        with self._socket, suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def _drain(self):
        with suppress(OSError):
            while data := self._socket.recv(_READ_BYTES):
                self._received.put(data)
        self._received.put(b"")

    def _split(self):
        rest = b""
        with suppress(queue.Empty):
            while data := self._received.get(timeout=_PATIENCE_SECONDS):
                *lines, rest = (rest + data).split(b"\n")
                yield from lines


def _text_in(event):
    match event:
        case {"params": {"update": {"sessionUpdate": "agent_message_chunk", "content": content}}}:
            return content["text"]
    return ""


def _set_up(home, base_url):
    set_up_pi(home, base_url)
    node, _ = pi_command()
    adapter = [node, str((_PACKAGES / ".bin/pi-acp").resolve())]
    for name, command in {"pi": pi_command(), "pi-acp": adapter}.items():
        write(home / "bin" / name, f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
        (home / "bin" / name).chmod(0o755)
    env = scratch_environment(home)
    return {
        **env,
        **PI_VARIABLES,
        "PATH": f"{home / 'bin'}{os.pathsep}{env['PATH']}",
        "SANDBOX_AGENT_REQUIRE_PREINSTALL": "1",
        # Both look for newer releases. The scripted model tells them at once that there are none.
        "SANDBOX_AGENT_ACP_REGISTRY_URL": base_url,
        "npm_config_registry": base_url,
        "npm_config_offline": "true",
    }
