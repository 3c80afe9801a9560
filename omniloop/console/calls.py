"""Offers the client's methods to the page, with protobuf's JSON for their results."""

import asyncio
import os
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing
from pathlib import Path
from typing import Any

from google.protobuf.json_format import MessageToDict
from google.protobuf.message import Message

from omniloop import v1
from omniloop.client import AsyncClient
from omniloop.limits import MAX_PAGE_SIZE

Json = dict[str, Any]


class Calls:
    """The page may call only what is listed in `once` and `streams`."""

    def __init__(self, client: AsyncClient, workspace: Path, *, is_demo: bool) -> None:
        self._client = client
        self._workspace = workspace
        self._is_demo = is_demo
        self.once: dict[str, Callable[..., Awaitable[Any]]] = {
            "catalogue": self._catalogue,
            "update_settings": client.update_settings,
            "create_session": self._create_session,
            "get_session": client.get_session,
            "update_session": client.update_session,
            "fork_session": client.fork_session,
            "hand_off_session": client.hand_off_session,
            "delete_session": client.delete_session,
            "list_commands": client.list_commands,
            "prompt": self._prompt,
            "steer": self._steer,
            "cancel": client.cancel,
            "respond": client.respond,
        }
        self.streams: dict[str, Callable[..., AsyncGenerator[Any]]] = {
            "sessions": self._sessions,
            "log": self._log,
        }

    async def _catalogue(self) -> Json:
        client = self._client
        engines, models, mcp_servers, settings = await asyncio.gather(
            client.list_engines(),
            client.list_models(),
            client.list_mcp_servers(),
            client.get_settings(),
        )
        return {
            "engines": engines,
            "models": models,
            "mcp_servers": mcp_servers,
            "settings": settings,
            "workspace": str(self._workspace),
            "is_demo": self._is_demo,
        }

    async def _create_session(self, cwd: str, **options: Any) -> v1.Session:
        # The demo's script runs and changes files, which must be its own.
        typed = "" if self._is_demo else os.path.expanduser(str.strip(cwd))  # noqa: PTH111
        return await self._client.create_session(cwd=self._workspace / typed, **options)

    async def _prompt(
        self, session_id: str, text: str, images: list[str], request_id: str, **budget: Any
    ) -> str:
        turn = await self._client.prompt(
            session_id, text, images=_stored(images), request_id=request_id, **budget
        )
        turn.close()  # The page reads it in the session's log.
        return turn.id

    async def _steer(
        self, session_id: str, text: str, images: list[str], request_id: str, turn_id: str
    ) -> str:
        return await self._client.steer(
            session_id, text, images=_stored(images), request_id=request_id, turn_id=turn_id
        )

    async def _sessions(self, count: int) -> AsyncGenerator[Json | Message]:
        """Yields the newest `count` sessions, and then each change."""
        async with aclosing(self._client.watch_sessions()) as watch:
            async for changes in watch:
                yield await self._newest(count) if changes.began else changes

    async def _newest(self, count: int) -> Json:
        newest: list[v1.Session] = []
        listing = self._client.list_sessions(page_size=min(count + 1, MAX_PAGE_SIZE))
        async with aclosing(listing):
            async for session in listing:
                if len(newest) == count:
                    return {"began": True, "sessions": newest, "has_older": True}
                newest.append(session)
        return {"began": True, "sessions": newest, "has_older": False}

    def _log(self, session_id: str, after_seq: int) -> AsyncGenerator[v1.Event]:
        return self._client.watch(session_id, after_seq=after_seq, follow=True, condensed=True)


def to_json(message: Message) -> Json:
    """Converts a message with the protos' own field names, which the client's arguments share."""
    return MessageToDict(message, preserving_proto_field_name=True)


def _stored(ids: list[str]) -> list[v1.Attachment]:
    """The client would take a bare string for the path of a file."""
    return [v1.Attachment(id=attachment_id) for attachment_id in ids]
