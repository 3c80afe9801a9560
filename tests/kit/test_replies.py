"""Every request gets its own reply, or an error that says why not."""

import asyncio
import sys

import pytest

from omniloop.failures import Code
from omniloop.kit.driver import EngineError
from omniloop.kit.jsonrpc import JsonRpc

# It answers two calls in reverse order, ignores the third, and exits at the fourth.
PROGRAM = """
import json, sys
for call in reversed([json.loads(input()), json.loads(input())]):
    print(json.dumps({"id": call["id"], "result": call["method"]}), flush=True)
input(), input()
sys.exit("Gone.")
"""


async def test_replies_in_any_order_then_silence_then_an_exit(tmp_path):
    others = []
    rpc = JsonRpc("The program", others.append, lambda *_: None)
    await rpc.child.start([sys.executable, "-c", PROGRAM], env={}, cwd=tmp_path)

    assert await asyncio.gather(rpc.call("a", {}), rpc.call("b", {})) == ["a", "b"]
    with pytest.raises(EngineError, match=r"The program did not answer c in 0\.01 s") as silence:
        await rpc.call("c", {}, timeout=0.01)
    assert silence.value.code is Code.STALLED
    for method in ("while it exits", "after it has exited"):
        with pytest.raises(EngineError, match="exited with status 1: Gone") as end:
            await rpc.call(method, {})
        assert end.value.code is Code.ENGINE_CRASHED
    assert others == []
