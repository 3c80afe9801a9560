"""The supervisor: which services should run, the orders that it takes, and how it stops."""

import asyncio
import signal
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

import structlog

from omniloop.config import load_config
from omniloop.config.live import LiveConfig
from omniloop.errors import OmniloopError
from omniloop.home.discovery import ROUTER, installed_engines
from omniloop.service.tasks import Tasks, first_of
from omniloop.supervisor import probes
from omniloop.supervisor.orders import Order, take_orders
from omniloop.supervisor.process import ROUTER_MODULE, local_engines, module_command
from omniloop.supervisor.relay import LogRelay
from omniloop.supervisor.service import Service

_TICK_SECONDS = 0.1
_ROUTER_STOP_SECONDS = 10

log = structlog.get_logger()


class Supervisor:
    """Runs the router and the local engines of one home."""

    def __init__(
        self, home: Path, listen: str | None = None, only: Iterable[str] | None = None
    ) -> None:
        """With `only`, any other engine waits for an order to start it."""
        self.stopping = asyncio.Event()
        """Finish the running turns, then stop."""
        self.hurry = asyncio.Event()
        """Do not wait for them."""
        self._home = home
        self._listen = listen
        self._only = None if only is None else set(only)
        self._live_config = LiveConfig(home)
        self._config = self._live_config.get()
        self._commands = local_engines(self._config)
        self._relay = LogRelay()
        self._router_hurry = asyncio.Event()
        self._engines: dict[str, Service] = {}
        self._dismissed: list[asyncio.Task[None]] = []
        self._restarting: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._tasks = Tasks()

    async def run(self, on_ready: Callable[[str], None] = lambda _: None) -> None:
        """Serves until a signal or `stopping`. It is an error if the router's first start fails.

        `on_ready` gets the router's address, once each engine serves or has failed.
        """
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, self._on_signal)
        command = module_command(ROUTER_MODULE)
        command += ["--listen", self._listen] if self._listen else []
        self._router = Service(
            self._home,
            ROUTER,
            command,
            self._relay.add,
            self._router_hurry,
            retry_first_start=False,
        )
        self._match_config()
        starting = asyncio.create_task(self._start_up(on_ready))
        try:
            while not self.stopping.is_set():
                if starting.done():
                    starting.result()
                self._follow_config()
                for order in take_orders(self._home):
                    self._tasks.spawn(self._carry_out(order))
                await first_of(self.stopping, timeout=_TICK_SECONDS)
        except BaseException:
            self.hurry.set()
            raise
        finally:
            starting.cancel()
            await self._stop()

    def _on_signal(self) -> None:
        (self.hurry if self.stopping.is_set() else self.stopping).set()

    async def _start_up(self, on_ready: Callable[[str], None]) -> None:
        await self._router.address()
        self._relay.open()
        # An engine that fails is logged and tried again, and holds no other back.
        await asyncio.gather(*(e.address() for e in self._engines.values()), return_exceptions=True)
        with suppress(OmniloopError):
            on_ready(await self._router.address())

    async def _stop(self) -> None:
        # Engines first: they need the router to take their last events.
        await self._tasks.cancel()
        await asyncio.gather(*self._dismissed, *(e.stop() for e in self._engines.values()))
        asyncio.get_running_loop().call_later(_ROUTER_STOP_SECONDS, self._router_hurry.set)
        await self._router.stop()

    def _follow_config(self) -> None:
        if (config := self._live_config.get()) is self._config:
            return
        self._config = config
        before, self._commands = self._commands, local_engines(self._config)
        for name in self._commands.keys() & self._engines.keys():
            if self._commands[name] != before[name]:
                self._engines[name].command = self._commands[name]
        self._match_config()

    def _match_config(self) -> None:
        wanted = {name for name in self._commands if self._only is None or name in self._only}
        for name in sorted(wanted - self._engines.keys()):
            command = self._commands[name]
            self._engines[name] = Service(self._home, name, command, self._relay.add, self.hurry)
        for name in self._engines.keys() - wanted:
            log.info("dismissing", name=name)
            self._dismissed.append(asyncio.create_task(self._dismiss(self._engines.pop(name))))

    async def _dismiss(self, service: Service) -> None:
        async with self._restarting[service.name]:
            await service.stop()

    async def _carry_out(self, order: Order) -> None:
        result = ""
        try:
            match order.action:
                case "start":
                    await self._start(order.engine)
                case "restart":
                    result = await self._restart(order)
                case "stop" if self._only is not None:
                    self.stopping.set()
        except OmniloopError as error:
            order.finish(error=str(error))
        except BaseException as error:
            cause = "is stopping" if self.stopping.is_set() else f"failed: {error!r}"
            order.finish(error=f"The supervisor {cause}.")
            raise
        else:
            order.finish(result=result)

    async def _start(self, name: str) -> None:
        if self._only is not None:
            self._only.add(name)
            self._match_config()
        if name in self._engines:
            await self._engines[name].address()

    async def _restart(self, order: Order) -> str:
        name, description = order.engine, None

        async def vet(address: str) -> None:
            nonlocal description
            description = await probes.require_usable(
                self._home, self._config.engine(name), address
            )
            await probes.introduce(self._home, await self._router.address())

        async with self._restarting[name]:
            load_config(self._home)  # A faulty one would stop the new process too.
            self._follow_config()
            command = self._successor_command(name, order.python)
            order.report(f"Starting a new {name}")
            try:
                relieved = await self._engines[name].replace(command, vet)
            except OmniloopError as error:
                raise OmniloopError(
                    f"{name} was left as it is. The new one failed: {error}"
                ) from None
        log.info("replaced", name=name, command=command)
        if relieved:
            order.report(f"Waiting for the old {name} to finish its turns")
            await relieved.exited.wait()
        assert description
        versions = f"{description.runtime_version}, omniloop {description.service_version}"
        return f"Restarted {name}: {description.display_name} {versions}."

    def _successor_command(self, name: str, python: str) -> list[str]:
        if name not in self._engines:
            running = ", ".join(sorted(self._engines)) or "none"
            raise OmniloopError(f"`omniloop up` runs no engine {name!r}. It runs: {running}.")
        if self._config.engine(name).listen.rpartition(":")[2] != "0":
            raise OmniloopError(
                f"Two processes of {name} cannot share a port. Remove engines.{name}.listen from "
                "the config, and try again."
            )
        if not python:
            return self._commands[name]
        if name not in installed_engines():
            raise OmniloopError(f"For {name}, change engines.{name}.command in the config instead.")
        return module_command(installed_engines()[name], python)
