"""Deletes the images that no prompt has used in time."""

from router_service.store import Store


async def expire_images(store: Store) -> float:
    """Deletes those that are due, and returns the seconds until any other can be."""
    attachments = store.committed.attachments
    if attachments.seconds_to_expiry() <= 0:
        await store.write_in_steps(lambda step: step.tables.attachments.expire_some(), patient=True)
    return attachments.seconds_to_expiry()
