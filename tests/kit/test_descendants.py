"""Commands that have left their parent are found and killed, and the others are spared."""

import asyncio
import os
import sys

import psutil
import pytest

from omniloop.kit.child import Child
from omniloop.kit.descendants import Orphans, kill_marked

# For each line, it starts a marked command in a session of its own, whose parent then ends.
PROGRAM = """
import subprocess, sys
for mark in sys.stdin:
    command = "sleep 600 >/dev/null 2>&1 & echo $!"
    env = {"MARK": mark.strip()}
    pid = subprocess.check_output(command, shell=True, env=env, start_new_session=True)
    print('{"pid": %d}' % int(pid), flush=True)
"""


class Native:
    def __init__(self):
        self.said = asyncio.Queue()
        self.child = Child("The program", self.said.put_nowait, lambda *_: None)

    async def detach(self, mark):
        self.child.write(f"{mark}\n".encode())
        process = psutil.Process((await self.said.get())["pid"])
        while process.cmdline() != ["sleep", "600"]:
            await asyncio.sleep(0.005)
        return process


@pytest.fixture
async def native(tmp_path):
    native = Native()
    await native.child.start(
        [sys.executable, "-c", PROGRAM], env={"PATH": os.defpath}, cwd=tmp_path
    )
    yield native
    await native.child.kill()


async def test_only_the_marked_are_killed(native):
    ours, theirs = await native.detach("ours"), await native.detach("theirs")

    await kill_marked(native.child, lambda env: env.get("MARK") == "ours")

    await asyncio.to_thread(ours.wait, 10)
    assert await Orphans(native.child).running() == {theirs}


async def test_only_the_orphans_that_are_not_spared_are_killed(native):
    orphans = Orphans(native.child)
    older = await native.detach("older")
    assert orphans.exist()
    spare = await orphans.running()
    newer = await native.detach("newer")

    await orphans.kill(spare)

    await asyncio.to_thread(newer.wait, 10)
    assert await orphans.running() == {older}

    await orphans.kill(set())
    await asyncio.to_thread(older.wait, 10)
    assert not orphans.exist()
