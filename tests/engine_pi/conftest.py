import pytest

from tests.engine_pi.harness import driving_pi


@pytest.fixture
async def pi(tmp_path):
    async with driving_pi(tmp_path) as harness:
        yield harness
