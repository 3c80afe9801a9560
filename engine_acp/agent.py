"""Says how to start an agent. ACP does not say how to give one a provider, or where it writes."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from omniloop.config import EngineConfig
from omniloop.install.npm import Release
from omniloop.kit.driver import SessionSpec
from omniloop.vocabulary import Api

_PLACEHOLDER = re.compile(r"{(base_url|api_key|model|state)}")


@dataclass(frozen=True)
class Places:
    """A session's own folders, which no other session sees."""

    state: Path
    """The agent may write here."""
    setup: Path
    """The agent may only read here."""


@dataclass
class Start:
    """What to add to an agent's command and to its variables."""

    arguments: Sequence[str] = ()
    env: dict[str, str] = field(default_factory=dict)
    readable: Sequence[Path] = ()
    """Files that it needs even if credentials are hidden."""
    cwd: Path | None = None
    """Where its process starts. Default: the workspace."""


class Agent:
    """Any agent, of which only its table in the config is known."""

    release: Release | None = None
    """The release that it is tested with. Only a subclass has one, and then its agent asks before
    each edit, starts each command through `$SHELL` or `bash`, and takes instructions at its start.
    """
    fallback = "The agent's own login, and its own choice of model"
    reserved_commands: Sequence[str] = ()
    login_variables: Sequence[str] = ()
    """With no route, the agent gets these from the service."""
    padding = b""
    """See `RelayHooks`."""

    def __init__(self, table: EngineConfig) -> None:
        self.table = table

    @property
    def apis(self) -> Sequence[Api]:
        """The APIs in which it can be pointed at the relay."""
        return [self.table.acp_api] if self.table.acp_api else []

    def lacks_login(self) -> bool:
        """Tells whether it would surely find no key of its own."""
        return False

    def start(self, spec: SessionSpec, places: Places) -> Start:
        """Writes what the agent is to read into `places.setup`, and says how to start it."""
        return Start()

    def model_option(self, spec: SessionSpec) -> str:
        """Returns the value to give the session's option for its model, or "" to leave that."""
        return "" if spec.route else spec.model

    def configured(self, spec: SessionSpec, places: Places) -> tuple[list[str], dict[str, str]]:
        """Returns the table's arguments and variables, without any that needs a missing route."""
        values = {"state": str(places.state)}
        if spec.route:
            route = spec.route
            values |= {"base_url": route.base_url, "api_key": route.api_key, "model": spec.model}

        def is_known(text: str) -> bool:
            return values.keys() >= set(_PLACEHOLDER.findall(text))

        def filled(text: str) -> str:
            return _PLACEHOLDER.sub(lambda found: values[found[1]], text)

        arguments = [filled(word) for word in self.table.acp[1:] if is_known(word)]
        return arguments, {k: filled(v) for k, v in self.table.acp_env.items() if is_known(v)}

    def _has_login_variable(self) -> bool:
        return any(os.environ.get(name) for name in self.login_variables if "KEY" in name)


def instructions_of(spec: SessionSpec) -> str:
    """Returns the text to add to the agent's system prompt."""
    briefing = spec.tool_sandbox.briefing if spec.tool_sandbox else ""
    return f"{briefing}\n\n{spec.instructions}".strip()
