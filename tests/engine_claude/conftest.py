import pytest

from tests.engine_claude.harness import driving_claude


@pytest.fixture
async def claude(tmp_path):
    async with driving_claude(tmp_path) as harness:
        yield harness
