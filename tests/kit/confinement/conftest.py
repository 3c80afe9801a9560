import pytest

from tests.sandbox_harness import at_desk


@pytest.fixture
async def desk(tmp_path):
    async with at_desk(tmp_path) as desk:
        yield desk
