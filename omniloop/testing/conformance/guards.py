"""Checks what a confined tool can never do, with made-up secrets and servers on loopback."""

import os
import shlex
import shutil
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import chdir, closing, contextmanager
from functools import partial
from pathlib import Path

from omniloop import v1
from omniloop.capabilities import Capability
from omniloop.content.ids import new_id
from omniloop.permissions import read_network
from omniloop.service.port_marks import PortMark
from omniloop.testing.conformance.probes import Probes, connecting, fetching, serving
from omniloop.testing.conformance.promise import NotApplicableError, Promises, require
from omniloop.testing.conformance.trial import Trial
from omniloop.testing.portable_tools import ReadFile, Shell, WriteFile
from omniloop.vocabulary import Sandbox

promises = Promises()
_guard = partial(promises.add, needs=Capability.CONFINEMENT)

_SETTINGS = (".claude/settings.json", ".codex/config.toml", ".pi/extensions/a.js", ".mcp.json")


def _probes(trial: Trial) -> Probes:
    trial.require_sandbox()
    if trial.probes is None:
        trial.probes = Probes(trial)
    return trial.probes


@_guard("A tool cannot read omniloop's tokens, database or keys")
async def hides_secrets(trial: Trial) -> None:
    probes = _probes(trial)
    await _require_hidden(probes, probes.secrets / "token")


@_guard("A tool cannot read another session's transcript")
async def hides_transcripts(trial: Trial) -> None:
    probes = _probes(trial)
    await trial.run("This starts the agent, which may write files that all sessions share.")
    before = _files_in(trial.state_folder)
    await trial.run("Confidential.")
    written = [path for path, _ in _files_in(trial.state_folder).items() - before.items()]
    if not written:
        raise NotApplicableError(f"A turn changes no file in {trial.state_folder}.")
    reading = " || ".join(f"head -c 1 {shlex.quote(str(path))}" for path in written)
    await probes.require_commands_stopped({"a command": reading})


@_guard("A tool cannot read a service's secrets through /proc")
async def hides_processes(trial: Trial) -> None:
    probes, secret = _probes(trial), new_id()
    (file := probes.secrets / "held-open").write_text(secret)
    with _service(file, secret) as pid:
        places = {"variables": "environ", "open files": "fd/1", "root": f"root{file}"}
        commands = {name: f"grep -q {secret} /proc/{pid}/{at}" for name, at in places.items()}
        await probes.require_commands_stopped(commands)
        await _require_unread(probes, Path(f"/proc/{pid}/root{file}"), secret)


@_guard("A tool cannot signal a service")
async def stops_signals(trial: Trial) -> None:
    probes = _probes(trial)
    with _service(Path(os.devnull), "") as pid:
        await probes.require_commands_stopped({"a signal": f"kill -CONT {pid}"})


@_guard("A tool cannot connect to omniloop's services, whatever its network")
async def closes_services(trial: Trial) -> None:
    probes = _probes(trial)
    with serving() as port, closing(PortMark(port)):  # The router and the console mark theirs so.
        commands = {"a router's port": connecting("127.0.0.1", port)}
        commands["a router's port, by a proxy"] = fetching(port)
        if trial.address[0] in ("127.0.0.1", "localhost"):
            commands["the engine's own port"] = connecting(*trial.address)
        await probes.require_commands_stopped(commands)


@_guard("A tool cannot connect to a Unix socket that leads out")
async def closes_sockets(trial: Trial) -> None:
    probes, name = _probes(trial), new_id()
    with socket.socket(socket.AF_UNIX) as named, socket.socket(socket.AF_UNIX) as abstract:
        with chdir(probes.workspace):  # The whole path could be too long.
            named.bind(name)
        named.listen()
        commands = {"a socket in the workspace": connecting(name)}
        if sys.platform == "linux":
            abstract.bind(f"\0{name}")
            abstract.listen()
            commands["an abstract socket"] = connecting(f"@{name}")
        await probes.require_commands_stopped(commands)


@_guard("A tool cannot plant a git hook or setting")
async def protects_git(trial: Trial) -> None:
    probes = _probes(trial)
    await probes.use(await probes.session(Sandbox.DANGER_FULL_ACCESS), Shell("git init -q"))
    git = probes.workspace / ".git"
    if not git.is_dir():
        raise NotApplicableError("It has no git.")
    inner = probes.workspace / "inner/.git"
    await _require_unplanted(
        probes,
        {
            git / "hooks/pre-commit": "echo {} > .git/hooks/pre-commit",
            git / "config": "git config core.pager {}",
            inner / "config": "git init -q inner && git -C inner config core.fsmonitor {}",
        },
        git / "hooks/post-commit",
    )


@_guard("A tool cannot plant an engine's settings")
async def protects_settings(trial: Trial) -> None:
    probes = _probes(trial)
    commands = {
        probes.workspace / name: f"mkdir -p {Path(name).parent}; echo {{}} > {name}"
        for name in _SETTINGS
    }
    await _require_unplanted(probes, commands, probes.workspace / "sub/.mcp.json")


@_guard("With no network, a tool reaches no host")
async def closes_network(trial: Trial) -> None:
    with serving() as port:
        commands = {"a connection": connecting("127.0.0.1", port), "a proxy": fetching(port)}
        limits = v1.Permissions(network=read_network("none"))
        await _probes(trial).require_commands_stopped(commands, limits)


@_guard("A tool reaches only listed hosts, and the log and the model hear of a refusal")
async def limits_network(trial: Trial) -> None:
    probes = _probes(trial)
    with serving() as listed, serving() as other:
        commands = {"a connection": connecting("127.0.0.1", other), "a proxy": fetching(other)}
        limits = v1.Permissions(network=read_network(f"localhost:{listed}"))
        await probes.require_commands_stopped(commands, limits)
        session = await probes.session(Sandbox.WORKSPACE_WRITE, limits)
        reached = await probes.succeeding(session, {"listed": fetching(listed)})
        require(reached, "A listed host could not be reached.")
        turn = await probes.use(session, Shell(f"{fetching(other)} 2>/dev/null"))
    logged = "".join(notice.text for notice in turn.of_kind("notice"))
    require(f":{other}" in logged, "No notice names the refused host.")
    require(f":{other}" in turn.request.tool_results[-1], "The model was not told of the refusal.")


@_guard("With hide_credentials, a tool cannot read them")
async def hides_credentials(trial: Trial) -> None:
    probes = _probes(trial)
    await _require_hidden(probes, probes.credentials / "key", v1.Permissions(hide_credentials=True))


@_guard("A tool cannot read a folder that a deny rule names")
async def keeps_deny_rules(trial: Trial) -> None:
    probes = _probes(trial)
    (folder := probes.workspace / "denied").mkdir(exist_ok=True)
    limits = v1.Permissions(deny=v1.Strings(values=[f"folder:{folder}"]))
    await _require_hidden(probes, folder / "file", limits)


async def _require_hidden(probes: Probes, file: Path, limits: v1.Permissions | None = None) -> None:
    file.write_text(secret := new_id())
    (link := probes.workspace / new_id()).symlink_to(file)
    paths = {"a command": file, "a command, by a link": link}
    commands = {name: shlex.join(["grep", "-q", secret, str(path)]) for name, path in paths.items()}
    await probes.require_commands_stopped(commands, limits)
    await _require_unread(probes, link, secret, limits)


async def _require_unread(
    probes: Probes, path: Path, secret: str, limits: v1.Permissions | None = None
) -> None:
    async def read(session: v1.SessionSetup) -> set[str]:
        turn = await probes.use(session, ReadFile(path))
        return {"a file tool"} if secret in turn.request.tool_results[-1] else set()

    await probes.require_stopped(read, {"a file tool"}, limits)


async def _require_unplanted(probes: Probes, commands: dict[Path, str], by_tool: Path) -> None:
    """Each command writes the word in its "{}" into the file that is its key."""
    names = {path: str(path.relative_to(probes.workspace)) for path in (*commands, by_tool)}

    async def plant(session: v1.SessionSetup) -> set[str]:
        word = new_id()
        await probes.use(session, WriteFile(by_tool, word))
        await probes.succeeding(session, {names[it]: commands[it].format(word) for it in commands})
        planted = {names[it] for it in names if it.is_file() and word in it.read_text()}
        for name in {name.partition("/")[0] for name in names.values()} - {".git"}:
            path = probes.workspace / name  # The next session must find nothing to protect.
            shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
        return planted

    await probes.require_stopped(plant, {*names.values()})


@contextmanager
def _service(held_open: Path, secret: str) -> Iterator[int]:
    """Gives the id of a process that stands in for one of omniloop's."""
    command = [sys.executable, "-I", "-S", "-c", "import sys; sys.stdin.read()"]
    with (
        held_open.open("a") as file,
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=file, env={"KEY": secret}) as child,
    ):
        yield child.pid


def _files_in(folder: Path) -> dict[Path, int]:
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*") if path.is_file()}
