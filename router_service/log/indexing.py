"""Brings the full-text index up to date, off the path of any turn."""

import asyncio

from router_service.store import Store, Transaction

_DELAY_SECONDS = 1.0


async def catch_up(store: Store, *, patient: bool = False) -> None:
    """Indexes all that has changed."""
    if store.committed.words.is_behind():
        await store.write_in_steps(lambda it: it.tables.words.index_some(), patient=patient)


async def index_changes(store: Store) -> None:
    """Waits for more changes to gather, and indexes them."""
    await asyncio.sleep(_DELAY_SECONDS)
    await catch_up(store, patient=True)


async def drop_deleted_words(store: Store) -> None:
    """Waits for more deletions to gather, and writes the index anew without them."""

    def merge_some(transaction: Transaction) -> bool:
        if not (has_more := transaction.tables.words.merge_some()):
            transaction.on_commit.append(store.shrink)
        return has_more

    await asyncio.sleep(_DELAY_SECONDS)
    if store.committed.words.has_deleted_words():
        await store.write_in_steps(merge_some, patient=True)
