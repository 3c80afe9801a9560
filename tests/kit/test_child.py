"""A native process may write anything, and nothing that it starts outlives it."""

import asyncio
import sys

import psutil

from omniloop.failures import Code
from omniloop.kit.child import Child
from omniloop.limits import MIB


async def run(tmp_path, program):
    """What a Python program's output becomes, and how its end is told."""
    received, lost = [], asyncio.get_running_loop().create_future()
    child = Child("The program", received.append, lambda *loss: lost.set_result(loss))
    prelude = "import os, subprocess, sys; write = sys.stdout.buffer.write\n"
    await child.start([sys.executable, "-c", prelude + program], env={}, cwd=tmp_path)
    return received, await lost


async def test_a_20_mb_line_and_the_lines_around_junk_are_passed_on(tmp_path):
    received, loss = await run(
        tmp_path,
        r"""
write(b'{"big": "' + b"x" * 20 * 2**20 + b'"}\r\n\n')
write(b'\x00\xff not json\n[1]\n' + b"[" * 100_000 + b'\n')
write(b'{"odd": "\\u0000\\ud800 \xe2\x80\xa8 \xff"}\n')
sys.exit("Last words.")
""",
    )

    big, *junk, odd = received
    assert big == {"big": "x" * 20 * MIB}
    assert [(item["type"], item["text"][:3]) for item in junk] == [
        ("junk", "\0\ufffd "),
        ("junk", "[1]"),
        ("junk", "[[["),
    ]
    assert odd == {"odd": "\0\ud800 \u2028 \ufffd"}
    assert loss == (Code.ENGINE_CRASHED, "The program exited with status 1: Last words.")


async def test_a_flood_arrives_whole_though_the_process_ends_in_it(tmp_path):
    program = """for n in range(5000): print('{"n": %d}' % n, flush=True)"""

    received, _ = await run(tmp_path, program)

    assert received == [{"n": n} for n in range(5000)]


async def test_an_endless_line_ends_its_process(tmp_path):
    received, loss = await run(tmp_path, "while True: write(b'x' * 2**20)")

    assert received == []
    assert loss == (Code.LIMIT_EXCEEDED, "The program wrote a line of over 64 MiB.")


async def test_a_descendant_in_its_own_session_dies_with_the_process(tmp_path):
    (started,), loss = await run(
        tmp_path,
        r"""
stray = subprocess.Popen(["/bin/sleep", "600"], start_new_session=True)
print('{"pid": %d}' % stray.pid, flush=True)
os.kill(os.getpid(), 9)
""",
    )

    assert not psutil.pid_exists(started["pid"])
    assert loss == (Code.ENGINE_CRASHED, "The program was killed by signal 9.")
