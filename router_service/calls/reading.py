"""Serves logs and their messages, and takes and serves the images that they refer to."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing, closing
from functools import partial
from typing import Any

from omniloop import v1
from omniloop.content.attachments import describe_image
from omniloop.limits import MAX_ATTACHMENT_BYTES, MAX_BATCH_BYTES
from router_service.calls.base import Calls
from router_service.calls.paging import read_token, take_page
from router_service.log.condensing import Condenser
from router_service.policy.validation import check_size, invalid


class ReadingCalls(Calls):
    """These calls need no engine."""

    async def Watch(
        self, request: v1.WatchRequest, context: Any
    ) -> AsyncIterator[v1.WatchResponse]:
        watchers = self._core.watchers
        read = watchers.follow if request.follow else watchers.replay
        if request.turn_id:
            watchers.check_cursor(request.session_id, request.after_seq)
            log = watchers.turn(
                request.session_id, request.turn_id, request.after_seq, follow=request.follow
            )
        else:
            log = read(request.session_id, request.after_seq)
        condenser = None
        if request.condensed:
            end = watchers.check_cursor(request.session_id, request.after_seq)
            condense = partial(Condenser, session_id=request.session_id, end=end)
            condenser = await self._store.read_in_thread(condense)
        async with aclosing(log) as batches:
            async for batch in batches:
                if events := condenser.pick(batch) if condenser else batch:
                    yield v1.WatchResponse(events=events)
                else:
                    await asyncio.sleep(0)  # A long run of chunks must not hold the router up.

    async def ListMessages(
        self, request: v1.ListMessagesRequest, context: Any
    ) -> v1.ListMessagesResponse:
        self._committed.sessions.get(request.session_id)
        after_seq = read_token(request.page_token)
        with closing(self._committed.messages.after(request.session_id, after_seq)) as found:
            messages, token = take_page(found, request.page_size)
        return v1.ListMessagesResponse(messages=messages, next_page_token=token)

    async def PutAttachment(
        self, request: v1.PutAttachmentRequest, context: Any
    ) -> v1.PutAttachmentResponse:
        data = request.data
        check_size("The image", len(data), MAX_ATTACHMENT_BYTES)
        attachment = describe_image(data)
        if attachment is None:
            raise invalid("The data is not a PNG, JPEG, GIF or WebP image.")
        await self._store.write(lambda change: change.tables.attachments.put(attachment, data))
        return v1.PutAttachmentResponse(attachment=attachment)

    async def GetAttachment(
        self, request: v1.GetAttachmentRequest, context: Any
    ) -> AsyncIterator[v1.GetAttachmentResponse]:
        data = self._committed.attachments.load(request.attachment_id).data
        for start in range(0, len(data), MAX_BATCH_BYTES):
            yield v1.GetAttachmentResponse(data=data[start : start + MAX_BATCH_BYTES])
