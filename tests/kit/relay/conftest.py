import pytest

from omniloop.kit.relay import retries
from tests.relay_harness import relaying


@pytest.fixture
async def new_agent(monkeypatch):
    monkeypatch.setattr(retries, "FIRST_DELAY_SECONDS", 0.001)
    async with relaying() as make:
        yield make
