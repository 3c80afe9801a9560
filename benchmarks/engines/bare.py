"""Runs each engine without omniloop, through the smallest client that gets text from it.

The model, the API and the read-only mode are those of an omniloop session. So are the switches
that turn off telemetry and calls for titles. The rest is as the engine ships.
"""

import json
import os
import shutil
import signal
import subprocess
from abc import abstractmethod
from contextlib import suppress
from pathlib import Path

from benchmarks.engines.agent import KEY, Agent, scratch_environment
from benchmarks.measure import Unsound, require
from engine_claude.sdk import bundled_cli
from omniloop.install import find_pi, programs
from omniloop.testing.system import ROUTES

_EXIT_SECONDS = 5


class Bare(Agent):
    """The engine's process speaks one JSON object a line. Its home is kept between starts."""

    name = "bare"
    route = "anthropic"

    def __init__(self, bench, workspace):
        self.home = bench.new_folder()
        self.workspace = workspace
        self.api, self.model = ROUTES[self.route]
        self.base_url = bench.model.base_url(self.api)
        self.command, variables = self.set_up()
        self._env = scratch_environment(self.home) | variables
        self._process = None

    @abstractmethod
    def set_up(self):
        """Writes its settings, and returns its command and its variables."""

    def open(self):
        with (self.home / "stderr").open("wb") as log:
            self._process = subprocess.Popen(
                self.command,
                cwd=self.workspace,
                env=self._env,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                start_new_session=True,
            )

    def close(self):
        process, self._process = self._process, None
        if process:
            try:
                process.communicate(timeout=_EXIT_SECONDS)
            except subprocess.TimeoutExpired:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.communicate()

    def send(self, **message):
        self._process.stdin.write(json.dumps(message).encode() + b"\n")
        self._process.stdin.flush()

    def received(self):
        yield from map(json.loads, self._process.stdout)
        raise Unsound(f"{self.command[0]} ended: {(self.home / 'stderr').read_text()[-500:]}")


class BareClaude(Bare):
    def set_up(self):
        command = [bundled_cli(), "--input-format=stream-json", "--output-format=stream-json"]
        command += ["--verbose", "--include-partial-messages", f"--model={self.model}"]
        return command, {
            "ANTHROPIC_BASE_URL": self.base_url,
            "ANTHROPIC_API_KEY": KEY,
            "CLAUDE_CODE_ENTRYPOINT": "sdk-py",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        }

    def ask(self, prompt):
        self.send(type="user", message={"role": "user", "content": prompt})
        for message in self.received():
            match message:
                case {"event": {"delta": {"type": "text_delta", "text": text}}}:
                    yield text
                case {"type": "result"}:
                    return


class BareCodex(Bare):
    route = "responses"

    def set_up(self):
        write(
            self.home / ".codex/config.toml",
            f"""
            model = "{self.model}"
            model_provider = "scripted"
            model_providers.scripted = {{name = "s", base_url = "{self.base_url}", env_key = "KEY"}}
            approval_policy = "never"
            analytics.enabled = false
            feedback.enabled = false
            check_for_update_on_startup = false
            web_search = "disabled"
            features = {{apps = false, plugins = false}}
            """,
        )
        from codex_cli_bin import bundled_codex_path

        return [bundled_codex_path(), "app-server"], {"KEY": KEY}

    def open(self):
        super().open()
        self._call("initialize", clientInfo={"name": "bare", "version": "0"})
        self.send(method="initialized")
        self._thread_id = self._call("thread/start")["thread"]["id"]

    def ask(self, prompt):
        params = {"threadId": self._thread_id, "input": [{"type": "text", "text": prompt}]}
        self.send(id="turn", method="turn/start", params=params)
        for message in self.received():
            match message:
                case {"method": "item/agentMessage/delta", "params": {"delta": text}}:
                    yield text
                case {"method": "turn/completed"} | {"error": _}:
                    return

    def _call(self, method, **params):
        self.send(id=method, method=method, params=params)
        reply = next(message for message in self.received() if message.get("id") == method)
        require("result" in reply, f"Codex refused {method}: {reply}")
        return reply["result"]


class BareDsh(Bare):
    """dsh's own servers send no live text, so even the bare one needs a plugin."""

    def set_up(self):
        profile = self.home / ".dsh/profiles/sdk"
        profile.mkdir(parents=True)
        plugin = shutil.copy(Path(__file__).with_name("bare-dsh.mjs"), profile)
        models = [{"id": self.model, "contextWindow": 200_000, "maxTokens": 64_000}]
        provider = {"api": self.api, "baseURL": self.base_url, "apiKeyEnv": "KEY", "models": models}
        disabled = ("sdk-jsonrpc-server", "session-title", "session-log-deepseek")
        patch = [
            *({"id": row, "disabled": True} for row in disabled),
            {"id": "llm-pi-ai", "config": {"providers": {"scripted": provider}}},
            {"insert": [{"id": "bare", "name": plugin, "config": {"model": self.model}}]},
        ]
        write(profile / "cordis.patch.yml", json.dumps(patch))
        from deepseek_harness_runtime import bundled_runtime_path

        return [bundled_runtime_path(), "--profile", "sdk"], {
            "DSH_HOME": str(self.home / ".dsh"),
            "DSH_TELEMETRY_DISABLED": "1",
            "DSH_PERMISSION_MODE": "read-only",
            "KEY": KEY,
        }

    def ask(self, prompt):
        self.send(prompt=prompt)
        for message in self.received():
            if "text" not in message:
                return
            yield message["text"]


class BarePi(Bare):
    def set_up(self):
        set_up_pi(self.home, self.base_url)
        return [*pi_command(), "--mode", "rpc"], PI_VARIABLES

    def ask(self, prompt):
        self.send(type="prompt", message=prompt)
        for message in self.received():
            match message:
                case {"assistantMessageEvent": {"type": "text_delta", "delta": text}}:
                    yield text
                case {"type": "agent_settled"} | {"success": False}:
                    return


BARE = {"in-process": BareDsh, "claude-code": BareClaude, "codex": BareCodex, "pi": BarePi}
PI_VARIABLES = {"PI_OFFLINE": "1", "PI_TELEMETRY": "0"}


def pi_command():
    return [str(programs.find(programs.NODE)), str(find_pi())]


def set_up_pi(home, base_url):
    api, model = ROUTES[BarePi.route]
    models = [{"id": model, "contextWindow": 200_000}]
    provider = {"baseUrl": base_url, "api": api, "apiKey": KEY, "models": models}
    settings = {"defaultProvider": "scripted", "defaultModel": model, "quietStartup": True}
    write(home / ".pi/agent/models.json", json.dumps({"providers": {"scripted": provider}}))
    write(home / ".pi/agent/settings.json", json.dumps(settings))


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
