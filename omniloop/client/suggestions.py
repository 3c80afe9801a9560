"""Adds the clients' methods with which a front end fills its menus and sets up a first route."""

import os
from pathlib import Path

from omniloop import v1
from omniloop.client import arguments
from omniloop.client.api import Api, TurnT
from omniloop.client.blocking import blocking_or_async


class SuggestionApi(Api[TurnT]):
    """None of these methods needs a session."""

    @blocking_or_async
    async def list_presets(self) -> v1.ListPresetsResponse:
        """Returns the providers that `add_route` takes, and what would make it fail."""
        found: v1.ListPresetsResponse = await self._call(v1.ListPresetsRequest)
        return found

    @blocking_or_async
    async def add_route(
        self, preset: str, model: str, *, api_key: str | None = None, base_url: str | None = None
    ) -> v1.ModelCheck:
        """Writes the config's first route, unless the trial call that it returns has a failure."""
        response: v1.AddRouteResponse = await self._call(
            v1.AddRouteRequest,
            repeatable=False,
            preset=preset,
            model=model,
            api_key=api_key,
            base_url=base_url,
        )
        return response.check

    @blocking_or_async
    async def lend_route(
        self,
        name: str,
        api: str,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        headers: dict[str, str] | None = None,
        key_source: str | None = None,
        context_window: int | None = None,
        max_output_tokens: int | None = None,
    ) -> None:
        """Gives the router a route and its key, which it forgets when it stops."""
        await self._call(
            v1.LendRouteRequest,
            name=name,
            api=api,
            base_url=base_url,
            api_key=api_key,
            headers=headers,
            key_source=key_source,
            context_window=context_window,
            max_output_tokens=max_output_tokens,
        )

    @blocking_or_async
    async def preview_commands(
        self,
        cwd: str | os.PathLike[str],
        *,
        engine: str | None = None,
        model: str | None = None,
        trust_workspace: bool | None = None,
    ) -> list[v1.Command]:
        """Returns the commands and skills that a new session would have."""
        found = await self._call(
            v1.PreviewCommandsRequest,
            engine=engine,
            cwd=str(Path(cwd).absolute()),
            model=model,
            permissions=arguments.permissions(None, None, trust_workspace),
        )
        return list(found.commands)

    @blocking_or_async
    async def list_folders(
        self, path: str | os.PathLike[str] = "~", *, engine: str | None = None
    ) -> v1.ListFoldersResponse:
        """Returns the folders in one on an engine's machine. The path may begin with "~"."""
        found: v1.ListFoldersResponse = await self._call(
            v1.ListFoldersRequest, engine=engine, path=os.fspath(path)
        )
        return found

    @blocking_or_async
    async def find_files(
        self,
        search: str,
        *,
        session_id: str | None = None,
        cwd: str | os.PathLike[str] | None = None,
        engine: str | None = None,
    ) -> list[str]:
        """Returns the files whose paths fit best, in a session's workspace or else in `cwd`."""
        found = await self._call(
            v1.FindFilesRequest,
            search=search,
            session_id=session_id,
            cwd=str(Path(cwd).absolute()) if cwd else None,
            engine=engine,
        )
        return list(found.paths)
