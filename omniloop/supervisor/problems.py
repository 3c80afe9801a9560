"""Words for why an engine is not serving, and for what a person can do about it."""

from dataclasses import dataclass
from pathlib import Path

from omniloop.supervisor.process import CommandError
from omniloop.supervisor.service import Service
from omniloop.supervisor.watched_process import CrashError


@dataclass(frozen=True)
class Explainer:
    """Explains a problem, and names the places where a person can read more or put it right."""

    config_file: Path
    log_place: str

    def not_serving(self, service: Service) -> str:
        """Says why a service that the supervisor runs has no process that serves."""
        name, failure = service.name, service.failure
        if failure is None:
            return f"The {name} service is starting. Try again in a moment."
        cause = f"The {name} service cannot start. {failure}"
        if isinstance(failure, CommandError):
            return f"{cause} Correct engines.{name}.command in {self.config_file}."
        if isinstance(failure, CrashError):
            return (
                f"{cause} For all that it wrote, see {self.log_place}. To do without it, set "
                f"engines.{name}.enabled = false in {self.config_file}."
            )
        return cause

    def no_command(self, name: str) -> str:
        """Says why the supervisor cannot run an engine that has a table in the config."""
        return (
            f"The engine {name} is not installed, and its service is not running. Set "
            f"engines.{name}.command in {self.config_file}, or start the service yourself."
        )
