"""Serves the console on a scratch system, with a repository and a model that answers anything."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

from omniloop.cli.demo import task
from omniloop.cli.demo.console_script import ConsoleScript
from omniloop.cli.screen import Screen
from omniloop.cli.web import serve_console
from omniloop.console import listen
from omniloop.testing import LocalSystem, ScriptedModel


def run_in_console() -> None:
    """Serves the demo's console until Ctrl-C."""
    with (
        Screen() as screen,
        listen(None) as listener,
        TemporaryDirectory(prefix="omniloop-demo-") as scratch,
        ScriptedModel() as model,
    ):
        screen.out(("The model is scripted.", "warning"), " The engines and their tools are real.")
        screen.step("Starting the router and the engines")
        folder = Path(scratch, "prices").resolve()
        # The script runs and changes files, which must be its own.
        config = f"[router]\nworkspace_roots = [{json.dumps(str(folder))}]"
        with LocalSystem(Path(scratch), model, config=config) as system:
            task.make_repository(folder, system.env)
            model.otherwise(ConsoleScript(folder))
            screen.activity("")
            serve_console(screen, listener, system.async_client, folder, is_demo=True)
