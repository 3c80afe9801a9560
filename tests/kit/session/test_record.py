"""A home remembers a session's latest turns, and no more than those."""

from omniloop.kit.session.record import SessionRecord


async def test_the_file_of_turn_ids_stays_small_and_keeps_the_latest(tmp_path):
    record = SessionRecord(tmp_path, "a")
    await record.lock()
    for number in range(4500):
        assert record.claim_turn(f"turn-{number}")
    record.unlock()

    assert len((tmp_path / "a" / "turns").read_text().splitlines()) <= 2000
    successor = SessionRecord(tmp_path, "a")
    await successor.lock()
    assert not any(successor.claim_turn(f"turn-{number}") for number in range(3500, 4500))
    successor.unlock()


async def test_a_long_file_of_an_earlier_release_is_cut_at_the_next_turn(tmp_path):
    (tmp_path / "a").mkdir()
    (tmp_path / "a" / "turns").write_text("".join(f"turn-{number}\n" for number in range(9000)))
    record = SessionRecord(tmp_path, "a")
    await record.lock()

    assert (record.claim_turn("turn-8999"), record.claim_turn("new")) == (False, True)

    assert (tmp_path / "a" / "turns").read_text().splitlines() == [
        *(f"turn-{number}" for number in range(8000, 9000)),
        "new",
    ]
    record.unlock()
