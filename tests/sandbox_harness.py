"""Runs commands in the kit's real sandbox, with no engine."""

import asyncio
import os
import subprocess
from contextlib import asynccontextmanager
from typing import NamedTuple
from unittest import mock

from omniloop import v1
from omniloop.client import arguments
from omniloop.kit.confinement.machine import Machine
from omniloop.kit.confinement.policy import Policy
from omniloop.kit.confinement.session_sandbox import SessionSandbox
from omniloop.kit.driver import SessionSpec
from omniloop.kit.environment import child_environment
from omniloop.kit.tool_sandbox import SandboxOptions
from omniloop.vocabulary import Sandbox
from tests.driver_harness import PATIENCE, REFUSE, scratch_environment, write


class Ran(NamedTuple):
    status: int
    output: str


class Box:
    """One session's sandbox, with what it has logged and asked."""

    def __init__(self, machine, spec, policy):
        self.spec, self.notices, self.asked, self.response = spec, [], [], REFUSE
        self.sandbox = SessionSandbox(machine, spec, policy, self.ask, self.notices.append)
        self.sandbox.open()

    async def ask(self, approval):
        self.asked.append(approval)
        return self.response

    async def start(self, script):
        return await _start([*self.sandbox.runner, "bash", "-ec", script], self.spec.cwd)

    async def run(self, script):
        return await _finish(await self.start(script))

    async def output(self, script):
        """The output of a script that must succeed."""
        ran = await self.run(script)
        assert ran.status == 0, ran.output
        return ran.output


class Desk:
    """A user's home and workspace, and an omniloop home, all under `root`."""

    def __init__(self, root):
        self.root, self.home, self.cwd = root, root / "home", root / "work"
        self.state = root / "omniloop"
        for folder in (self.home, self.cwd, self.state):
            folder.mkdir()
        write(self.home / ".gitconfig", "[user]\nname = Own Name\nemail = own@example.com\n")
        self._boxes = []

    async def open(self, mode=Sandbox.WORKSPACE_WRITE, *, hidden=None, spec=None, **limits):
        """`spec` has fields of `SessionSpec`, and `limits` are the client's arguments."""
        machine = Machine(SandboxOptions(), [self.state])
        await machine.describe(description := v1.EngineDescription())
        assert description.enforces_limits, description.warnings
        permissions = arguments.permissions(None, None, None, **limits)
        policy = Policy.read(v1.SessionSetup(permissions=permissions, hidden=hidden))
        fields = {"cwd": self.cwd, "folder": self.state / str(len(self._boxes)), **(spec or {})}
        fields["folder"].mkdir(exist_ok=True)
        self._boxes.append(Box(machine, SessionSpec(id="s", sandbox=mode, **fields), policy))
        return self._boxes[-1]

    async def run(self, script, cwd=None):
        """Runs a script with no sandbox, as the user would."""
        return await _finish(await _start(["bash", "-ec", script], cwd or self.cwd))

    async def output(self, script, cwd=None):
        ran = await self.run(script, cwd)
        assert ran.status == 0, ran.output
        return ran.output

    async def close(self):
        while self._boxes:
            await self._boxes.pop().sandbox.close()


@asynccontextmanager
async def at_desk(folder):
    """While it lasts, `os.environ` has nothing of this machine's but PATH."""
    desk = Desk(folder.resolve())
    with mock.patch.dict(os.environ, scratch_environment(desk.home), clear=True):
        try:
            yield desk
        finally:
            await desk.close()


async def _start(command, cwd):
    streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return await asyncio.create_subprocess_exec(
        *command, cwd=cwd, env=child_environment(), **streams
    )


async def _finish(process):
    output, _ = await asyncio.wait_for(process.communicate(b""), PATIENCE)
    return Ran(process.returncode, output.decode())
