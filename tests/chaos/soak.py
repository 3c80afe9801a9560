"""Deals the faults out to a running system, several at a time, and notes what happens."""

import asyncio
import random
import time
from contextlib import AsyncExitStack, nullcontext
from dataclasses import replace
from functools import partial

import psutil

from omniloop.home import make_folder
from omniloop.kit.process import subreaper
from omniloop.service.tasks import first_of
from omniloop.testing import LocalSystem, ScriptedModel
from omniloop.testing.system import ROUTES
from tests import processes
from tests.chaos.actor import Actor
from tests.chaos.checker import ended_at
from tests.chaos.history import History
from tests.chaos.host import Host
from tests.chaos.plan import Kind
from tests.chaos.services import ROUTER, Services, everyone, until
from tests.systems import ENGINES, ROUTES_OF

_AT_ONCE = 6
_HUNG_SECONDS = 600
_DELETION_SECONDS = 60
# However slowly a busy machine starts a service, no prompt may fail for that.
_CONFIG = "[router]\nprompt_wait_seconds = 3600\n"


async def soak(folder, faults, seed, on_struck):
    """Returns the history. `on_struck` is told of each fault that found its turn running."""
    subreaper.adopt_orphans()
    history = History()
    with ScriptedModel() as model, LocalSystem(folder, model, ENGINES, _CONFIG) as system:
        services = Services(system, history)
        async with system.async_client(reconnect_seconds=_HUNG_SECONDS) as control:
            await control.list_engines()
            await _Soak(services, control, history, seed, on_struck).run(faults)
    await services.expect_gone(everyone, "the system")
    psutil.wait_procs(everyone())  # Their CPU time is ours once they are reaped.
    history.service_logs = {name: system.log(name) for name in (ROUTER, *ENGINES)}
    return history


class _Soak:
    def __init__(self, services, control, history, seed, on_struck):
        self._services, self._history, self._on_struck = services, history, on_struck
        self._system = system = services.system
        self._chance = random.Random(seed)
        self._workspace = make_folder(system.root / "work")
        self._actor = Actor(system.model, history, self._workspace)
        self._tasks = asyncio.TaskGroup()
        self._hosts = {
            (engine, confined): Host(system, control, history, self._tasks, engine)
            for engine in ENGINES
            for confined in (True, False)
        }

    async def run(self, faults):
        waiting = iter(faults)
        try:
            async with self._tasks as tasks:
                await asyncio.wait(
                    [tasks.create_task(self._work(waiting)) for _ in range(_AT_ONCE)]
                )
                await asyncio.wait(
                    [tasks.create_task(self._retire(h)) for h in self._hosts.values()]
                )
        except* Exception as group:
            self._history.mishaps += map(repr, group.exceptions)
        else:
            await until(lambda: not self._native_state(), _DELETION_SECONDS)
            self._history.undeleted = self._native_state()
        for prompt in self._history.prompts:
            prompt.runs = self._actor.runs(prompt)

    def _native_state(self):
        folders = self._system.home.glob("engines/*/sessions/*")
        return [folder.name for folder in folders if folder.name in self._history.logs]

    async def _work(self, faults):
        for fault in faults:
            host = self._hosts[fault.engine, fault.confined]
            async with host.lock, AsyncExitStack() as held:
                # Before the prompt: a drain waits for turns, so no turn may wait for these.
                for engine in sorted(fault.services):
                    await held.enter_async_context(self._services.locks[engine])
                try:
                    async with asyncio.timeout(_HUNG_SECONDS):
                        await self._inflict(fault, host)
                except TimeoutError:
                    raise TimeoutError(f"Session {host.session_id} hung in {fault}") from None

    async def _inflict(self, fault, host):
        if fault.in_new_session:
            await self._retire(host)
        if not host.session_id:
            route = self._chance.choice(ROUTES_OF[fault.engine])
            await host.open_session(
                cwd=self._workspace,
                model=f"{route}/{ROUTES[route][1]}",
                sandbox="workspace-write" if fault.confined else "danger-full-access",
            )
        successor_is_up = False
        while True:
            if fault.kind is Kind.REPLACEMENT and not successor_is_up:
                await self._services.start_successor(fault.engine)
            struck_at, flight = await self._fly(fault, host)
            if struck_at and struck_at < ended_at(flight.prompt.views[-1]):
                self._on_struck(fault)
                return
            # Its turn had ended, by itself or by another fault. That does not count.
            successor_is_up = not struck_at
            if fault.moment == "end":
                fault = replace(fault, moment="text")

    async def _retire(self, host):
        """One undisturbed turn shows that the session still has its context."""
        if host.session_id:
            await self._land(host, await host.send("text"))
            await host.close_session()

    async def _fly(self, fault, host):
        """Sends a prompt, strikes at its moment if it gets there, and reads it to its end."""
        flight = await host.send(fault.plan)
        queued = await host.send("text") if fault.queued_behind else None
        if queued:
            self._actor.release(queued.prompt)
        await self._reach(fault, flight)
        struck = asyncio.get_running_loop().create_future()
        async with asyncio.TaskGroup() as aftermath:
            aftermath.create_task(self._strike_if_running(fault, host, flight, struck))
            await struck
            await asyncio.sleep(fault.delay)
            # A cancelled turn is not let finish, so it cannot end well by ignoring the cancel.
            await self._land(host, flight, release=fault.kind is not Kind.CANCEL)
            if queued:
                await self._land(host, queued)
        return struck.result(), flight

    async def _reach(self, fault, flight):
        prompt, is_over = flight.prompt, flight.ended.is_set
        if fault.moment == "tool":
            await until(lambda: is_over() or self._actor.runs(prompt))
        elif fault.moment == "end":
            await until(lambda: is_over() or self._actor.gate(prompt).reached)
            self._actor.release(prompt)
        else:
            await first_of(flight.reached[fault.moment], flight.ended)
        await asyncio.sleep(fault.delay)

    async def _land(self, host, flight, release=True):
        prompt = flight.prompt
        if release:
            self._actor.release(prompt)
        if release and prompt.plan == "approval":
            await first_of(flight.reached["approval"], flight.ended)
            if not flight.ended.is_set():
                await host.approve(flight)
        await flight.ended.wait()
        if prompt.plan != "text":
            mark = self._actor.mark(prompt)
            await self._services.expect_gone(
                lambda: processes.with_argument(everyone(), mark), f"the turn of {prompt.phrase}"
            )

    async def _strike_if_running(self, fault, host, flight, struck):
        """Gives `struck` the time of the blow, or None, and returns when all serves again."""
        find_natives = partial(self._services.natives, fault.engine, host.session_id)
        if fault.kills_native:
            await until(lambda: flight.ended.is_set() or find_natives())
        async with self._services.locks[ROUTER] if fault.stops_router else nullcontext():
            natives = find_natives() if fault.kills_native else []
            if flight.ended.is_set() or (fault.kills_native and not natives):
                struck.set_result(None)
            else:
                struck.set_result(time.time())
                await self._strike(fault, host, flight, natives)

    async def _strike(self, fault, host, flight, natives):
        services, engine = self._services, fault.engine
        match fault.kind:
            case Kind.CANCEL:
                await host.cancel(flight)
            case Kind.DISCONNECT:
                await host.disconnect()
                await asyncio.sleep(5 * fault.delay)
                host.connect()
            case Kind.ROUTER_RESTART:
                await services.restart(ROUTER)
            case Kind.DRAIN:
                await services.restart(engine)
            case Kind.REPLACEMENT:
                await services.drain_predecessor(engine)
            case Kind.DRAIN_KILL:
                self._system.stop(engine, wait=False)
                await asyncio.sleep(fault.delay)
                await services.kill([engine])
            case _:
                victims = [*fault.services, *[ROUTER] * fault.stops_router]
                await services.kill(victims, natives, engine, host.session_id)
