"""When the deltas that wait are sent."""

from unittest.mock import Mock

import pytest

from omniloop.kit.events import outbox


@pytest.mark.parametrize(("deltas", "rests"), [(1, [0.016]), (100, [0.016, 0.05])])
def test_a_flood_rests_for_longer_and_is_then_sent(monkeypatch, deltas, rests):
    timers, flush, box = [], Mock(), outbox.Outbox()
    loop = Mock(call_later=lambda *timer: timers.append(timer))
    monkeypatch.setattr(outbox, "asyncio", Mock(get_running_loop=lambda: loop))
    box.defer(flush)
    box.batch()
    assert flush.call_count == 1

    waited = []
    while timers:
        for _ in range(deltas):
            box.defer(flush)
        box.batch()
        assert flush.call_count == 1
        seconds, wake, argument = timers.pop()
        waited.append(seconds)
        wake(argument)
    box.batch()

    assert (waited, flush.call_count) == (rests, 2)
