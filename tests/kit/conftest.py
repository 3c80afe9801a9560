import pytest

from tests.kit.in_process import serving


@pytest.fixture
async def service(tmp_path):
    async with serving(tmp_path) as service:
        yield service
