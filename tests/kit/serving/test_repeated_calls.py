"""The router repeats a call after a broken connection, and the repeat does no harm."""

import asyncio

import pytest

from omniloop import v1
from tests.fake_engine import FakeEngine
from tests.kit.in_process import serving, until
from tests.support import said


async def fork_request(service):
    checkpoint = (await service.run("a", "say one"))[-1].turn_ended.checkpoint
    return v1.CopySessionRequest(
        session=service.setup("a"), checkpoint=checkpoint, new_session_id="b"
    )


async def test_a_repeated_copy_forks_once(tmp_path):
    forks = []

    class Counting(FakeEngine):
        async def fork(self, spec, checkpoint, new):
            forks.append(new.id)
            return await super().fork(spec, checkpoint, new)

    async with serving(tmp_path, Counting) as service:
        request = await fork_request(service)

        await asyncio.gather(*(service.calls.CopySession(request, None) for _ in range(2)))
        await service.calls.CopySession(request, None)

        assert forks == ["b"]


async def test_a_repeated_copy_keeps_the_first_when_the_original_is_gone(service):
    request = await fork_request(service)
    await service.calls.CopySession(request, None)
    await service.delete("a")

    await service.calls.CopySession(request, None)

    assert said(await service.run("b", "history")) == ["say one|history"]


async def test_a_copy_that_was_broken_off_is_made_afresh(service):
    request = await fork_request(service)
    (service.workspace / "hold-fork").touch()
    broken_off = asyncio.create_task(service.calls.CopySession(request, None))
    await until((service.records / "b").exists)
    repeat = asyncio.create_task(service.calls.CopySession(request, None))
    await until((service.records / "b" / "wanted").exists)

    broken_off.cancel()
    (service.workspace / "hold-fork").unlink()
    await repeat

    assert said(await service.run("b", "history")) == ["say one|history"]


async def test_a_copy_takes_nothing_from_one_that_a_crash_left_half_made(service):
    request = await fork_request(service)
    (service.records / "b" / "native").mkdir(parents=True)
    (service.records / "b" / "native" / "half").touch()

    await service.calls.CopySession(request, None)

    assert [path.name for path in (service.records / "b" / "native").iterdir()] == ["history"]


async def test_a_copy_that_fails_leaves_nothing(service):
    request = await fork_request(service)
    request.checkpoint = "no number"

    with pytest.raises(ValueError, match="no number"):
        await service.calls.CopySession(request, None)

    assert not (service.records / "b").exists()
