"""Joins and compresses the rows of turns that have ended."""

import asyncio
from contextlib import closing
from functools import partial

from router_service.store import Store, StoredTurn, Tables, Transaction
from router_service.store.events import MAX_RUN_BYTES, Run

DELAY_SECONDS = 1.0
"""Packing waits this long, so that it takes several turns at once and delays none of them."""

_TURNS_PER_STEP = 100


async def pack_ended_turns(store: Store) -> None:
    """Packs every ended turn, a small step at a time."""
    await asyncio.sleep(DELAY_SECONDS)
    while turns := store.committed.turns.unpacked(_TURNS_PER_STEP):
        packs, finished = await store.read_in_thread(partial(_make_packs, turns))
        await store.write(partial(_store_packs, packs, finished), patient=True)


def _make_packs(turns: list[StoredTurn], tables: Tables) -> tuple[list[Run], list[StoredTurn]]:
    """Returns one step's worth of packed runs, and the turns that have no more to pack."""
    packs: list[Run] = []
    size = 0
    for done, turn in enumerate(turns):
        with closing(tables.events.loose(turn.session_id, turn.first_seq, turn.last_seq)) as runs:
            for run in runs:
                if packs and size + len(run.data) > MAX_RUN_BYTES:
                    return packs, turns[:done]
                packs.append(run.compressed())
                size += len(run.data)
    return packs, turns


def _store_packs(packs: list[Run], finished: list[StoredTurn], transaction: Transaction) -> None:
    for pack in packs:
        transaction.tables.events.replace(pack)
    for turn in finished:
        transaction.tables.turns.note_packed(turn)
