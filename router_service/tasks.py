"""Helps the router's long-lived tasks to end only when they are told to."""

import asyncio


def raise_if_cancelled() -> None:
    """Raises `CancelledError` if somebody has cancelled this task.

    gRPC also raises that error in a task whose call it has cancelled, and that task must go on.
    """
    task = asyncio.current_task()
    if task and task.cancelling():
        raise asyncio.CancelledError
