"""Describes Pi to the kit, and opens and forks its sessions."""

import asyncio
from pathlib import Path

from engine_pi import commands, permissions, route, session_file, startup, temp_folder
from engine_pi.driver import PiConversation
from engine_pi.installation import Installation
from omniloop import v1
from omniloop.capabilities import Capability
from omniloop.failures import Code, describe_problem
from omniloop.install import PI_VERSION, cli_command
from omniloop.kit.driver import Conversation, Engine, EngineError, Kit, SessionSpec
from omniloop.kit.model_limits import PI_AI_APIS
from omniloop.kit.sandbox import Backend, find_backend

_NOT_INSTALLED = "Pi, or a Node.js new enough to run it, is not installed."


class PiEngine(Engine):
    """Runs one Pi process for each open session, so sessions share nothing."""

    id = "pi"
    display_name = "Pi"
    tested_version = PI_VERSION
    apis = tuple(PI_AI_APIS)
    capabilities = (
        Capability.FORK,
        Capability.STEER,
        Capability.IMAGES,
        Capability.APPROVALS,
        Capability.APPROVALS_WIDEN_SANDBOX,
        Capability.QUESTIONS,
        Capability.COMMANDS,
        Capability.COMPACT,
        Capability.REASONING_EFFORT,
        Capability.TOOL_CALL_DELTAS,
        Capability.LIVE_TOOL_OUTPUT,
        Capability.COST,
        Capability.HAND_OFF,
        Capability.HOST_TOOLS,
        Capability.MCP,
    )
    reserved_commands = commands.RESERVED
    uses_relay = True

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self._installation: Installation | None = None
        self._backend: Backend | None = None

    async def describe(self) -> v1.EngineDescription:
        self._installation, self._backend = await asyncio.gather(
            asyncio.to_thread(Installation.find),
            asyncio.to_thread(find_backend),
        )
        await asyncio.to_thread(temp_folder.remove_dead_links, self.folder)
        missing = v1.Problem(message=_NOT_INSTALLED, fix=cli_command("install", "pi"))
        return v1.EngineDescription(
            runtime_version=self._installation.version if self._installation else "",
            sandbox_backend=self._backend.name if self._backend else "",
            fallback=route.FALLBACK,
            problem=None if self._installation else missing,
            warnings=[] if self._backend else [permissions.no_sandbox()],
        )

    async def check(self, spec: SessionSpec) -> None:
        await self._backend_for(spec)

    async def open(self, spec: SessionSpec, kit: Kit) -> Conversation:
        if self._installation is None:
            raise EngineError(Code.ENGINE_UNAVAILABLE, _NOT_INSTALLED)
        backend = await self._backend_for(spec)
        if spec.native_ref is None:
            session_file.create(spec)
        else:
            session_file.require(spec)
        conversation = PiConversation(self._installation, self.folder, spec, kit)
        await conversation.start(backend.launcher(permissions.writable(spec)) if backend else ())
        return conversation

    def startup_files(self, spec: SessionSpec) -> list[Path] | None:
        return startup.files(spec.cwd)

    async def fork(self, spec: SessionSpec, checkpoint: str, new: SessionSpec) -> str:
        await asyncio.to_thread(session_file.fork, spec, checkpoint, new)
        return session_file.NAME

    async def _backend_for(self, spec: SessionSpec) -> Backend | None:
        if not permissions.is_confined(spec):
            return None
        self._backend = self._backend or await asyncio.to_thread(find_backend)
        if self._backend is None:
            problem = permissions.no_sandbox()
            raise EngineError(Code.SANDBOX_UNAVAILABLE, describe_problem(problem))
        return self._backend
