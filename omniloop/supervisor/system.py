"""The supervisor decides which services run, carries out requests, and stops all in order."""

import asyncio
import signal
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing, suppress
from pathlib import Path

import structlog
from msgspec.structs import replace

from omniloop import v1
from omniloop.config import config_path, load_config
from omniloop.config.live import LiveConfig
from omniloop.errors import OmniloopError
from omniloop.home.discovery import ROUTER, installed_engines
from omniloop.home.start_problems import ProblemFile
from omniloop.home.watch import watching
from omniloop.service.tasks import Tasks, first_of
from omniloop.supervisor import checks
from omniloop.supervisor.busy import until_only_people_are_awaited
from omniloop.supervisor.locks import control_folder
from omniloop.supervisor.logs import LogForwarder
from omniloop.supervisor.problems import Explainer
from omniloop.supervisor.process import (
    ROUTER_MODULE,
    engine_commands,
    local_engines,
    module_command,
)
from omniloop.supervisor.requests import Request, take_requests
from omniloop.supervisor.service import Service

_ROUTER_STOP_SECONDS = 10

log = structlog.get_logger()


class Supervisor:
    """Runs the router and the local engines of one home."""

    def __init__(
        self,
        home: Path,
        listen: str | None = None,
        only: Iterable[str] | None = None,
        log_place: str = "the output of `omniloop up`",
    ) -> None:
        """With `only`, any other engine waits for a request to start it.

        `log_place` tells a person where this process's stderr goes.
        """
        self.stopping = asyncio.Event()
        """Once this is set, the supervisor lets the running turns finish, and then stops."""
        self.hurry = asyncio.Event()
        """Once this is set too, it does not wait for the turns."""
        self.on_busy: Callable[[Sequence[v1.Session]], None] = lambda _: None
        """As it begins to stop, it calls this with the sessions whose turns have not ended."""
        self._home = home
        self._listen = listen
        self._only = None if only is None else set(only)
        self._live_config = LiveConfig(home)
        self._config = self._live_config.get()
        self._commands = local_engines(self._config)
        self._logs = LogForwarder()
        self._explainer = Explainer(config_path(home), log_place)
        self._problem_file = ProblemFile(home)
        self._router_hurry = asyncio.Event()
        self._engines: dict[str, Service] = {}
        self._removals: set[asyncio.Task[None]] = set()
        self._requests = Tasks()

    async def run(self, on_ready: Callable[[str], None] = lambda _: None) -> None:
        """Serves until a signal or `stopping`. It raises if the router's first start fails.

        It calls `on_ready` with the router's address, once each engine serves or has failed.
        """
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, self._on_signal)
        command = module_command(ROUTER_MODULE)
        command += ["--listen", self._listen] if self._listen else []
        self._router = Service(
            self._home, ROUTER, command, self._logs.add, self._router_hurry, retry_first_start=False
        )
        self._match_config()
        starting = asyncio.create_task(self._start_up(on_ready))
        with closing(self._problem_file):
            try:
                await self._serve(starting)
            except BaseException:
                self.hurry.set()
                raise
            finally:
                starting.cancel()
                await self._stop()

    async def _serve(self, starting: asyncio.Task[None]) -> None:
        changed = asyncio.Event()
        starting.add_done_callback(lambda _: changed.set())
        with watching([config_path(self._home), control_folder(self._home)], changed.set):
            while not self.stopping.is_set():
                changed.clear()
                if starting.done():
                    starting.result()
                self._follow_config()
                for request in take_requests(self._home):
                    self._requests.spawn(self._carry_out(request))
                await first_of(self.stopping, changed)

    def _on_signal(self) -> None:
        (self.hurry if self.stopping.is_set() else self.stopping).set()

    async def _start_up(self, on_ready: Callable[[str], None]) -> None:
        await self._router.address()
        self._logs.release()
        # An engine that fails is logged and tried again, and holds no other back.
        await asyncio.gather(*(e.address() for e in self._engines.values()), return_exceptions=True)
        with suppress(OmniloopError):
            on_ready(await self._router.address())

    async def _stop(self) -> None:
        # The engines stop first, because they need the router to take their last events.
        await self._requests.cancel()
        if self._router.is_serving and self._only is None:
            self._requests.spawn(self._hurry_past_people([*self._engines]))
        for name in list(self._engines):
            self._remove(name)
        await asyncio.gather(*self._removals)
        await self._requests.cancel()
        asyncio.get_running_loop().call_later(_ROUTER_STOP_SECONDS, self._router_hurry.set)
        await self._router.stop()

    async def _hurry_past_people(self, engines: list[str]) -> None:
        address = await self._router.address()
        await until_only_people_are_awaited(self._home, address, engines, self.on_busy)
        self.hurry.set()

    def _follow_config(self) -> None:
        if (config := self._live_config.get()) is self._config:
            return
        self._config = config
        before, self._commands = self._commands, local_engines(self._config)
        for name in self._commands.keys() & self._engines.keys():
            if self._commands[name] != before[name]:
                self._engines[name].command = self._commands[name]
            self._engines[name].retry_now()
        self._match_config()

    def _match_config(self) -> None:
        wanted = {name for name in self._commands if self._only is None or name in self._only}
        for name in sorted(wanted - self._engines.keys()):
            self._engines[name] = Service(
                self._home,
                name,
                self._commands[name],
                self._logs.add,
                self.hurry,
                on_change=self._publish_problems,
            )
        for name in self._engines.keys() - wanted:
            log.info("dismissing", name=name)
            self._remove(name)
        self._publish_problems()

    def _remove(self, name: str) -> None:
        removal = asyncio.create_task(self._engines.pop(name).stop())
        self._removals.add(removal)
        removal.add_done_callback(self._removals.discard)

    def _publish_problems(self) -> None:
        problems = {
            name: self._explainer.no_command(name)
            for name, table in self._config.engines.items()
            if table.enabled and not table.addresses and name not in self._commands
        }
        for name, service in self._engines.items():
            if not service.is_serving:
                problems[name] = self._explainer.not_serving(service)
        self._problem_file.write(problems)

    async def _carry_out(self, request: Request) -> None:
        result = ""
        try:
            match request.action:
                case "start":
                    await self._start(request.engine)
                case "restart":
                    result = await self._restart(request)
                case "stop" if self._only is not None:
                    self.stopping.set()
        except OmniloopError as error:
            request.finish(error=str(error))
        except BaseException as error:
            cause = "is stopping" if self.stopping.is_set() else f"failed: {error!r}"
            request.finish(error=f"The supervisor {cause}.")
            raise
        else:
            request.finish(result=result)

    async def _start(self, name: str) -> None:
        self._follow_config()
        if name not in self._commands:
            return  # The router knows why, and tells the command when it asks for the engine.
        if self._only is not None:
            self._only.add(name)
            self._match_config()
        service = self._engines[name]
        try:
            await service.address()
        except OmniloopError:
            raise OmniloopError(self._explainer.not_serving(service)) from None

    async def _restart(self, request: Request) -> str:
        name, description = request.engine, None

        async def check(address: str) -> None:
            nonlocal description
            description = await checks.describe_usable_engine(
                self._home, self._config.engine(name), address
            )
            await checks.have_router_reach_engines(self._home, await self._router.address())

        load_config(self._home)  # A faulty config would stop the new process too.
        self._follow_config()
        command = self._successor_command(name, request.python)
        request.report(f"Starting a new {name}")
        try:
            replaced = await self._engines[name].replace(command, check)
        except OmniloopError as error:
            raise OmniloopError(f"{name} was left as it is. The new one failed: {error}") from None
        log.info("replaced", name=name, command=command)
        if replaced:
            request.report(f"Waiting for the old {name} to finish its turns")
            await replaced.exited.wait()
        assert description
        versions = f"{description.runtime_version}, omniloop {description.service_version}"
        return f"Restarted {name}: {description.display_name} {versions}."

    def _successor_command(self, name: str, python: str) -> list[str]:
        if name not in self._engines:
            running = ", ".join(sorted(self._engines)) or "none"
            raise OmniloopError(f"`omniloop up` runs no engine {name!r}. It runs: {running}.")
        has_fixed_port = self._config.engine(name).listen.rpartition(":")[2] != "0"
        if has_fixed_port and self._engines[name].is_serving:
            raise OmniloopError(
                f"Two processes of {name} cannot share a port. Remove engines.{name}.listen from "
                "the config, and try again."
            )
        if not python:
            return self._commands[name]
        if name not in installed_engines() and not self._config.engine(name).acp:
            raise OmniloopError(f"For {name}, change engines.{name}.command in the config instead.")
        tables = {name: replace(self._config.engine(name), command=[])}
        return engine_commands(replace(self._config, engines=tables), python)[name]
