"""Runs a whole omniloop in a scratch folder, with real engines and a scripted model."""

import os
import subprocess
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, Self, TypeVar

from omniloop import v1
from omniloop.client import AsyncClient, CallError, Client
from omniloop.config import parse_config
from omniloop.errors import OmniloopError
from omniloop.home import make_folder
from omniloop.home.discovery import ROUTER, announcements, installed_engines
from omniloop.supervisor.process import (
    ROUTER_MODULE,
    ServiceProcess,
    engine_commands,
    module_command,
)
from omniloop.testing.model import ScriptedModel
from omniloop.vocabulary import Api

T = TypeVar("T")

ROUTES = {
    "anthropic": (Api.ANTHROPIC_MESSAGES, "claude-sonnet-4-5"),
    "responses": (Api.OPENAI_RESPONSES, "gpt-5.5"),
    "completions": (Api.OPENAI_COMPLETIONS, "gpt-4.1"),
    "bedrock": (Api.BEDROCK, "us.anthropic.claude-sonnet-4-5-20250929-v1:0"),
}
"""Each route has an API and a model. An engine gets the first route whose API it speaks."""

_ROUTER = "router"
_INHERITED = ("PATH", "PYTHONPATH", "PYTHONDONTWRITEBYTECODE", "LD_LIBRARY_PATH", "TMPDIR")
_TIMEOUT_SECONDS = 90
_POLL_SECONDS = 0.02


class LocalSystem:
    """The services run inside a `with` block. A `service` is an engine's id, or "router".

    The services see nothing of this machine's own variables, logins or agent settings.
    """

    def __init__(
        self,
        root: Path,
        model: ScriptedModel,
        engines: Iterable[str] | None = None,
        config: str = "",
        env: Mapping[str, str] | None = None,
    ) -> None:
        """`engines` defaults to all that are installed. `config` is TOML to add to the routes."""
        self.root = make_folder(root).resolve()
        self.model = model
        self.engines = tuple(installed_engines() if engines is None else engines)
        self.home = make_folder(self.root / "omniloop")
        self.user_home = make_folder(self.root / "home")
        self.address = "127.0.0.1:0"
        self.env = {
            **{name: os.environ[name] for name in _INHERITED if name in os.environ},
            "HOME": str(self.user_home),
            "OMNILOOP_HOME": str(self.home),
            "LANG": "C.UTF-8",
            "AWS_EC2_METADATA_DISABLED": "true",
            "OMNILOOP_NO_SPARES": "1",
            **(env or {}),
        }
        self._processes: dict[str, ServiceProcess] = {}
        self._predecessors: list[ServiceProcess] = []
        self.write_config(config)

    def __enter__(self) -> Self:
        try:
            for service in (*self.engines, _ROUTER):
                self.start(service, wait=False)
            self.wait_ready()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Stops every service, without waiting for running turns."""
        while self._predecessors:
            self._predecessors.pop().kill()
        for process in self._processes.values():
            process.hurry()
        for service in list(self._processes):
            self._reap(service)

    @property
    def token(self) -> str:
        """Returns the token that a host must give the router."""
        if token := self.env.get("OMNILOOP_TOKEN"):
            return token
        return (self.home / "token").read_text(encoding="utf-8").strip()

    def client(self, **options: Any) -> Client:
        """Makes a new client. Close it, or use it in a `with` block."""
        return Client(self.address, **{"token": self.token, "home": self.home, **options})

    def async_client(self, **options: Any) -> AsyncClient:
        """Makes a new async client."""
        return AsyncClient(self.address, **{"token": self.token, "home": self.home, **options})

    def key(self, route: str) -> str:
        """Returns the made-up key of one of `ROUTES`."""
        return f"sk-scripted-{route}-key"

    def model_for(self, engine_id: str) -> str:
        """Returns a "route/model" in an API that the engine speaks."""
        apis = [
            api for e in self._list_engines() if e.id == engine_id for api in e.description.apis
        ]
        for route, (api, model) in ROUTES.items():
            if api in apis:
                return f"{route}/{model}"
        raise OmniloopError(f"The engine {engine_id!r} is not running, or speaks no scripted API.")

    def write_config(self, extra: str = "") -> None:
        """Replaces the config with `extra` and the routes to the scripted model."""
        tables = [extra]
        for route, (api, model) in ROUTES.items():
            key_file = make_folder(self.home / "keys") / route
            if not key_file.exists():
                key_file.write_text(self.key(route), encoding="utf-8")
            tables.append(
                f'[providers.{route}]\napi = "{api}"\nbase_url = "{self.model.base_url(api)}"\n'
                f'api_key_file = "keys/{route}"\nmodels = ["{model}"]\nmax_retries = 1\n'
            )
        draft = self.home / "omniloop.draft"
        draft.write_text("\n".join(tables), encoding="utf-8")
        draft.replace(self.home / "omniloop.toml")

    def start(
        self, service: str, env: Mapping[str, str] | None = None, *, wait: bool = True
    ) -> None:
        """Starts a service that is not running, with `env` added to `self.env`."""
        if service in self._processes and not self._processes[service].has_exited:
            raise OmniloopError(f"{service} is running already.")
        with self._log_path(service).open("ab") as log:
            self._processes[service] = ServiceProcess(
                ROUTER if service == _ROUTER else service,
                self._command(service),
                {**self.env, **(env or {})},
                log=log,
                cwd=self.root,
            )
        if wait:
            self._wait_for([service] if service != _ROUTER else self._running())

    def start_successor(self, engine_id: str, *, wait: bool = True) -> ServiceProcess:
        """Starts a second process of an engine. Returns the first, for the caller to drain."""
        predecessor = self._processes.pop(engine_id)
        self._predecessors.append(predecessor)
        self.start(engine_id, wait=wait)
        return predecessor

    def stop(self, service: str, *, wait: bool = True) -> None:
        """Sends SIGTERM, on which an engine finishes its turns, and waits for the exit."""
        self._processes[service].drain()
        if wait:
            self._processes[service].popen.wait(_TIMEOUT_SECONDS)
            self._reap(service)

    def kill(self, service: str) -> None:
        """Sends SIGKILL to the service's own process, and to no other."""
        self._processes.pop(service).kill()

    def process(self, service: str) -> ServiceProcess:
        """Returns the process of a service that was started."""
        return self._processes[service]

    def pid(self, service: str) -> int:
        """Returns the process id of a running service."""
        return self._processes[service].pid

    def log(self, service: str) -> str:
        """Returns all that the service has logged, across restarts."""
        return self._log_path(service).read_text(encoding="utf-8", errors="replace")

    def wait_ready(self) -> None:
        """Waits until each started service serves, and the router has reached the engines."""
        self._wait_for(list(self._processes))

    def _running(self) -> list[str]:
        return [service for service, process in self._processes.items() if not process.has_exited]

    def _command(self, service: str) -> list[str]:
        if service == _ROUTER:
            return [*module_command(ROUTER_MODULE), "--listen", self.address]
        path = self.home / "omniloop.toml"
        config = parse_config(path.read_text(encoding="utf-8"), path)
        if command := engine_commands(config).get(service):
            return command
        raise OmniloopError(f"No engine {service!r} is installed or has a command in the config.")

    def _log_path(self, service: str) -> Path:
        return make_folder(self.root / "logs") / f"{service}.log"

    def _reap(self, service: str) -> None:
        try:
            self._processes[service].popen.wait(_TIMEOUT_SECONDS)
        except subprocess.TimeoutExpired:
            raise OmniloopError(f"{service} did not stop when its lifeline closed.") from None
        finally:
            self.kill(service)

    def _wait_for(self, services: Iterable[str]) -> None:
        addresses = {service: self._wait_serving(service) for service in services}
        self.address = addresses.pop(_ROUTER, self.address)
        if _ROUTER in self._running():
            self.address = self._wait_serving(_ROUTER)
            for engine_id, address in addresses.items():
                self._wait_connected(engine_id, address)

    def _wait_serving(self, service: str) -> str:
        process = self._processes[service]
        return self._wait(service, "serve", lambda: process.address_in(announcements(self.home)))

    def _wait_connected(self, engine_id: str, address: str) -> None:
        def is_connected() -> bool:
            try:
                instances = [i for engine in self._list_engines() for i in engine.instances]
            except CallError:
                return False
            return any(i.address == address and i.connected for i in instances)

        self._wait(engine_id, "be reached by the router", is_connected)

    def _wait(self, service: str, goal: str, check: Callable[[], T | None]) -> T:
        deadline = time.monotonic() + _TIMEOUT_SECONDS
        while not (result := check()):
            process = self._processes[service]
            if process.has_exited or time.monotonic() > deadline:
                problem = process.outcome if process.has_exited else f"did not {goal} in time"
                tail = self.log(service)[-3000:]
                raise OmniloopError(f"{process.name} {problem}. Its log ends:\n{tail}")
            time.sleep(_POLL_SECONDS)
        return result

    def _list_engines(self) -> list[v1.Engine]:
        with self.client() as client:
            return client.list_engines()
