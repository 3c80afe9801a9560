import pytest

from engine_codex.engine import CodexEngine
from tests.driver_harness import driving


@pytest.fixture
async def codex(tmp_path):
    async with driving(CodexEngine, tmp_path, "openai-responses") as harness:
        yield harness


@pytest.fixture
def users_home(codex):
    """The user's own ~/.codex."""
    folder = codex.home / ".codex"
    folder.mkdir()
    return folder
