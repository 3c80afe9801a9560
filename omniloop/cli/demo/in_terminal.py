"""Runs the demo: a system of its own, a repository for each engine, and one turn in each."""

import asyncio
import os
from pathlib import Path
from tempfile import TemporaryDirectory

from rich.console import Console
from rich.live import Live

from omniloop.cli.demo import task
from omniloop.cli.demo.panels import EnginePanel, PanelGrid
from omniloop.cli.screen import Screen
from omniloop.client import AsyncClient
from omniloop.content.text import count
from omniloop.errors import OmniloopError
from omniloop.failures import describe_problem
from omniloop.testing import LocalSystem, ScriptedModel
from omniloop.vocabulary import Sandbox

_WIDTH_OF_A_LOG = 160
_FRAMES_PER_SECOND = 8


def run_in_terminal() -> bool:
    """Runs the demo, and returns whether every engine made the test pass."""
    with (
        Screen() as screen,
        TemporaryDirectory(prefix="omniloop-demo-") as scratch,
        ScriptedModel() as model,
    ):
        screen.out(("The model is scripted.", "warning"), " The engines and their tools are real.")
        screen.out("Each gets a copy of one repository, and this: ", (task.TASK, "strong"))
        screen.step("Starting the router and the engines")
        with LocalSystem(Path(scratch), model) as system:
            screen.activity("")
            panels = asyncio.run(_run_engines(system))
        fixed = sum(bool(panel.succeeded) for panel in panels)
        verdict = f"{fixed} of {count(len(panels), 'engine')} fixed the bug."
        if fixed < len(panels):
            screen.out((verdict, "bad"))
            for engine in (panel.engine for panel in panels if not panel.engine.available):
                screen.out(f"{engine.id}: {describe_problem(engine.problem)}")
            return False
        screen.out((verdict, "good"), " For a real model, start with `omniloop doctor`.")
        return True


async def _run_engines(system: LocalSystem) -> list[EnginePanel]:
    console = Console()
    if not console.is_terminal and "COLUMNS" not in os.environ:
        console.width = _WIDTH_OF_A_LOG
    async with system.async_client() as client:
        panels = [EnginePanel(e, system.root / "work" / e.id) for e in await client.list_engines()]
        running = PanelGrid(panels, whole=False)
        with Live(running, console=console, transient=True, refresh_per_second=_FRAMES_PER_SECOND):
            await asyncio.gather(*(_run_engine(system, client, panel) for panel in panels))
    console.print(PanelGrid(panels, whole=True))
    return panels


async def _run_engine(system: LocalSystem, client: AsyncClient, panel: EnginePanel) -> None:
    engine, folder, sandbox = panel.engine, panel.folder, Sandbox.WORKSPACE_WRITE
    try:
        if not engine.available:
            raise OmniloopError(engine.problem.message)
        if not engine.description.sandbox_backend:
            # The commands are our own few, so they can do without.
            panel.warn("Its sandbox does not work here, so it runs without. See `omniloop doctor`.")
            sandbox = Sandbox.DANGER_FULL_ACCESS
        await asyncio.to_thread(task.make_repository, folder, system.env)
        prompt, replies = f"{task.TASK} It is in {folder}.", task.replies(folder)
        system.model.on(prompt, lambda request: replies[min(request.step, len(replies) - 1)])
        model = await asyncio.to_thread(system.model_for, engine.id)
        session = await client.create_session(
            engine=engine.id, cwd=folder, model=model, sandbox=sandbox
        )
        turn = await client.prompt(session.id, prompt)
        async for event in turn:
            panel.show(event)
        panel.succeeded = (await turn.result()).completed and task.is_fixed(folder)
    except OmniloopError as error:
        panel.warn(str(error))
        panel.succeeded = False
