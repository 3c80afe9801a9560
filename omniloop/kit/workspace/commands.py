"""Runs a host's own command in a session's worktree, in a sandbox like the agent's."""

import asyncio
import os
import subprocess
import sys
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import replace

from omniloop import v1
from omniloop.failures import Code
from omniloop.kit.confinement.folders import Folders
from omniloop.kit.confinement.machine import Machine
from omniloop.kit.confinement.session_sandbox import SessionSandbox
from omniloop.kit.driver import Approval, EngineError
from omniloop.kit.environment import child_environment, unconfined_variables
from omniloop.kit.process import subreaper
from omniloop.kit.session.requests import FullSpec
from omniloop.limits import MAX_CHECK_OUTPUT_BYTES
from omniloop.vocabulary import Sandbox


async def run(machine: Machine | None, spec: FullSpec, line: str, seconds: float) -> v1.CheckResult:
    """Runs a line of shell to its end or its time limit, and ends all that it has started."""
    result, output, started = v1.CheckResult(), bytearray(), time.monotonic()
    async with _confined(machine, spec) as (launcher, variables):
        env = child_environment() | unconfined_variables(spec.sandbox) | variables | dict(spec.env)
        read_end, stop_pipe = os.pipe()
        try:
            process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-I", "-S", subreaper.__file__, str(read_end)),
                *(*launcher, "/bin/sh", "-c", line),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                env=env,
                cwd=spec.cwd,
                pass_fds=[read_end],
                start_new_session=True,
            )
            reading = asyncio.create_task(_keep_end(process, output))
            result.timed_out = not await _exits_within(process, seconds)
        finally:
            os.close(read_end)
            os.close(stop_pipe)
    await reading  # What the command has left running in the sandbox has held the pipe until now.
    result.status = await process.wait()
    result.passed = result.status == 0 and not result.timed_out
    result.output, result.seconds = output.decode(errors="replace"), time.monotonic() - started
    return result


async def _exits_within(process: asyncio.subprocess.Process, seconds: float) -> bool:
    """`wait` would also wait for the output to end, which a process in the background can delay."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            while process.returncode is None:
                with suppress(TimeoutError):
                    await asyncio.wait_for(process.wait(), 0.1)
    return process.returncode is not None


async def _keep_end(process: asyncio.subprocess.Process, output: bytearray) -> None:
    assert process.stdout
    while piece := await process.stdout.read(1 << 16):
        output += piece
        del output[:-MAX_CHECK_OUTPUT_BYTES]


@asynccontextmanager
async def _confined(
    machine: Machine | None, spec: FullSpec
) -> AsyncIterator[tuple[list[str], dict[str, str]]]:
    if spec.sandbox is Sandbox.DANGER_FULL_ACCESS:
        yield [], {}
        return
    if machine is None:
        why = "This engine has no sandbox for a set-up or a check, so those need full access."
        raise EngineError(Code.SANDBOX_UNAVAILABLE, why)
    machine.check(spec.policy)
    spec = replace(spec, sandbox=Sandbox.WORKSPACE_WRITE, ask=False)
    (own := spec.folder / "host-commands").mkdir(exist_ok=True)
    folders = Folders(own, cache_in=spec.folder)  # The agent finds what a set-up has fetched.
    sandbox = SessionSandbox(machine, spec, spec.policy, _nobody, lambda _: None, folders)
    try:
        sandbox.open()
        yield list(sandbox.runner or await sandbox.launcher()), dict(sandbox.variables)
    finally:
        await sandbox.close()


async def _nobody(_: Approval) -> v1.InteractionResponse:
    return v1.InteractionResponse()
