"""The kit refuses a reserved command, and says how to send its text to the model."""

import pytest

from tests.fake_engine import FakeEngine
from tests.kit.in_process import serving
from tests.support import said


class Reserving(FakeEngine):
    reserved_commands = ("config",)


@pytest.mark.parametrize("text", ["/clear is broken", " /MODEL x", "/config returns a 500"])
async def test_a_refused_command_says_how_to_send_it_as_text(tmp_path, text):
    async with serving(tmp_path, Reserving) as service:
        failure = (await service.run("a", text))[-1].turn_ended.failure

        assert failure.code == "INVALID_REQUEST"
        assert failure.message.endswith("put a word before the slash.")
        assert said(await service.run("a", f"Why {text}")) == [f"Why {text}"]
