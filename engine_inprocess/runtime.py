"""One dsh process, which many sessions share."""

import asyncio
from pathlib import Path
from typing import Any, Protocol

import structlog

from engine_inprocess.home import PROFILE, PrivateHome
from engine_inprocess.route import FALLBACK_VARIABLES
from omniloop.failures import Code
from omniloop.kit.driver import EngineError, NativeStateLostError
from omniloop.kit.environment import child_environment
from omniloop.kit.jsonrpc import JsonRpc
from omniloop.kit.native import Json

_BOOT_TIMEOUT_SECONDS = 90
_LINGER_SECONDS = 120  # No call takes longer.

log = structlog.get_logger()


class Listener(Protocol):
    """One session's end of the process."""

    def receive(self, message: Json) -> None:
        """Takes a notification for this session."""

    def lost(self, code: Code, message: str) -> None:
        """The process has gone."""


def executable() -> Path:
    """The runtime. Raises `ImportError` or `OSError` if it is not installed."""
    from deepseek_harness_runtime import bundled_runtime_path

    return Path(bundled_runtime_path())


class Runtime:
    """It starts when it is made, and ends for good once it has been out of use for a while.

    Only a `fallback` process, for sessions with no route, sees DeepSeek's and proxy variables.
    """

    def __init__(self, folder: Path, *, fallback: bool) -> None:
        self.listeners: dict[str, Listener] = {}
        self.usable = True
        self.rpc = JsonRpc("dsh", self._receive, self._lost)
        self._home = PrivateHome(folder, fallback=fallback)
        self._gone = False
        self._just_used = True
        self._boot = asyncio.create_task(self._start(fallback))
        self._retirement = asyncio.create_task(self._retire())

    async def ready(self) -> None:
        """Waits for the boot, which goes on for other sessions if this wait is cancelled."""
        await asyncio.shield(self._boot)

    async def call(self, method: str, params: Json) -> Any:
        """Calls the plugin."""
        self._just_used = True
        result = await self.rpc.call(method, params)
        if "lost" in result:
            raise NativeStateLostError(f"dsh cannot load the session: {result['lost']}")
        if "invalid" in result:
            raise EngineError(Code.INVALID_REQUEST, f"dsh refused an image: {result['invalid']}")
        return result

    async def close(self) -> None:
        """Ends the process."""
        self.usable = False
        self._boot.cancel()
        await asyncio.gather(self._boot, return_exceptions=True)
        await self.rpc.close()
        self._lost(Code.ENGINE_CRASHED, "dsh was stopped.")

    async def kill(self, why: str) -> None:
        """Ends the process by force, and with it the turns of all its sessions."""
        await self.rpc.kill()
        self._lost(Code.ENGINE_CRASHED, why)

    async def _start(self, fallback: bool) -> None:
        env = child_environment(FALLBACK_VARIABLES if fallback else ())
        env |= {"DSH_HOME": str(self._home.path), "DSH_TELEMETRY_DISABLED": "1"}
        try:
            self._home.write()
            # Not in a workspace: dsh reads the `.env` of the folder that it starts in.
            await self.rpc.child.start(
                [executable(), "--profile", PROFILE], env=env, cwd=self._home.path
            )
            # A plugin that fails to load is only a warning to dsh, which then sits idle.
            await self.rpc.call("hello", {}, _BOOT_TIMEOUT_SECONDS)
        except (EngineError, OSError) as error:
            await self.kill("dsh did not start.")
            reason = error if isinstance(error, OSError) else self.rpc.child.obituary()
            raise EngineError(Code.ENGINE_CRASHED, f"dsh did not start: {reason}") from error

    async def _retire(self) -> None:
        await asyncio.wait([self._boot])
        while self._just_used or self.listeners:
            self._just_used = False
            await asyncio.sleep(_LINGER_SECONDS)
        await self.close()

    def _receive(self, message: Json) -> None:
        params = message.get("params")
        if not isinstance(params, dict) or "session" not in params:
            log.warning("dsh_line_for_no_session", type=message.get("method", message.get("type")))
        elif listener := self.listeners.get(params["session"]):
            listener.receive(message)

    def _lost(self, code: Code, message: str) -> None:
        if not self._gone:
            self._gone, self.usable = True, False
            self._retirement.cancel()
            self._home.release()
            for listener in list(self.listeners.values()):
                listener.lost(code, message)
