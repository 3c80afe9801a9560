"""Builds the command and the variables of one session's agent."""

import os
import shlex
import shutil
from collections.abc import Mapping
from pathlib import Path

from engine_acp.agent import Agent, Places
from omniloop.failures import Code
from omniloop.install import cli_command
from omniloop.install.programs import bin_dir
from omniloop.kit.driver import EngineError, SessionSpec
from omniloop.kit.environment import child_environment, exports, unconfined_variables
from omniloop.kit.tool_sandbox import write_script

_RESTORE = "OMNILOOP_COMMAND_VARIABLES"


def find_program(agent: Agent) -> Path:
    """Returns the agent's program. A release that omniloop has fetched comes before PATH."""
    name = os.path.expanduser(agent.table.acp[0].strip())  # noqa: PTH111
    # A relative entry would let the workspace supply the program.
    path = os.pathsep.join(filter(os.path.isabs, [str(bin_dir()), *os.get_exec_path()]))
    if found := shutil.which(name, path=path):
        return Path(found).absolute()
    advice = "Install it, or correct `acp` in the engine's table."
    if agent.release and "/" not in name:
        advice = f"Run: {cli_command('install', agent.release.name)}"
    raise EngineError(Code.ENGINE_UNAVAILABLE, f"The program {name} was not found. {advice}")


async def launch_of(agent: Agent, spec: SessionSpec) -> tuple[list[str], dict[str, str], Path]:
    """Returns the command, which is confined if it must be, its variables and its folder."""
    places, sandbox = _places_in(spec.folder), spec.tool_sandbox
    plain = child_environment() | unconfined_variables(spec.sandbox)
    if sandbox:
        plain |= {"TMPDIR": str(sandbox.scratch), **sandbox.variables}
    start = agent.start(spec, places)
    arguments, configured = agent.configured(spec, places)
    own = child_environment(() if spec.route else agent.login_variables)
    env = own | plain | start.env | configured
    if agent.release:
        env |= _through_our_shell(spec, places, plain, env)
    command = [str(find_program(agent)), *arguments, *start.arguments]
    if not sandbox:
        return command, env, start.cwd or spec.cwd
    writable = [places.state, *agent.table.acp_writable]
    if edits_when_approved(agent, spec):
        writable += [spec.cwd, *spec.add_dirs]
    readable = [sandbox.private, places.setup, *start.readable]
    words = await sandbox.launcher(readable=readable, writable=writable, with_credentials=False)
    return [*words, *command], env, start.cwd or spec.cwd


def edits_when_approved(agent: Agent, spec: SessionSpec) -> bool:
    """Tells whether the agent's own process may write to the workspace, though its commands cannot.

    That is safe only for an agent that asks before each edit.
    """
    has_runner = bool(spec.tool_sandbox and spec.tool_sandbox.runner)
    return bool(agent.release) and has_runner and spec.takes_approvals


def _places_in(folder: Path) -> Places:
    places = Places(folder.resolve() / "state", folder.resolve() / "setup")
    for each in (places.state, places.setup):
        each.mkdir(exist_ok=True)
    return places


def _through_our_shell(
    spec: SessionSpec, places: Places, plain: Mapping[str, str], env: Mapping[str, str]
) -> dict[str, str]:
    """Returns the variables that send each command into its sandbox, without the agent's own."""
    runner = spec.tool_sandbox.runner if spec.tool_sandbox else ()
    bash = shutil.which("bash", path=plain["PATH"]) or "/bin/sh"
    line = f'eval "${_RESTORE}"\nexec {shlex.join([*runner, bash])} "$@"'
    shell = write_script(places.setup / "bin" / "bash", line)
    ours = {"SHELL": str(shell), "PATH": f"{shell.parent}{os.pathsep}{env['PATH']}"}
    changed = [name for name, value in (ours | dict(env)).items() if plain.get(name) != value]
    names = [_RESTORE, *dict.fromkeys([*ours, *changed])]
    restored = {name: plain[name] for name in names if name in plain}
    restored |= {} if runner else spec.env  # The runner adds those itself.
    return ours | {_RESTORE: f"unset {' '.join(names)}; {exports(restored)}"}
