"""Starts an agent's process, and says in plain words why one does not work."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from omniloop.content.text import head
from omniloop.failures import Code, classify, status_in
from omniloop.kit.driver import EngineError
from omniloop.kit.jsonrpc import JsonRpc, RemoteError
from omniloop.kit.native import Json

AUTH_REQUIRED = -32000
_PROTOCOL_VERSION = 1
_QUOTED_BYTES = 300


@dataclass(frozen=True)
class Declaration:
    """What an agent says of itself."""

    title: str = ""
    version: str = ""
    takes_images: bool = False
    takes_http_servers: bool = False
    resume_method: str = ""
    login_advice: str = ""

    @classmethod
    def read(cls, answer: Json) -> Self:
        """Reads the answer to `initialize`, in which any part may be missing or null."""
        has, about = _table(answer, "agentCapabilities"), _table(answer, "agentInfo")
        method = "session/load" if has.get("loadSession") else ""
        if _table(has, "sessionCapabilities").get("resume") is not None:
            method = "session/resume"
        ways = ways if isinstance(ways := answer.get("authMethods"), list) else []
        advice = (it.get("description") or it.get("name") for it in ways if isinstance(it, dict))
        return cls(
            title=str(about.get("title") or about.get("name") or ""),
            version=str(about.get("version") or ""),
            takes_images=bool(_table(has, "promptCapabilities").get("image")),
            takes_http_servers=bool(_table(has, "mcpCapabilities").get("http")),
            resume_method=method,
            login_advice="; or: ".join(map(str, filter(None, advice))),
        )


class AgentProcess(JsonRpc):
    """`on_message` gets the agent's own calls and notifications, and any junk."""

    def __init__(
        self, name: str, on_message: Callable[[Json], None], on_lost: Callable[[Code, str], None]
    ) -> None:
        def receive(message: Json) -> None:
            if message.get("type") == "junk":
                self._junk = message["text"]
            on_message(message)

        super().__init__(name, receive, on_lost)
        self.declared = Declaration()
        self._junk = ""

    async def start(
        self, command: Sequence[str], env: Mapping[str, str], cwd: Path, seconds: float
    ) -> None:
        """Starts it, and waits for its declaration. The caller must kill it if this raises."""
        await self.child.start(command, env=env, cwd=cwd)
        hello = {"protocolVersion": _PROTOCOL_VERSION, "clientCapabilities": {}}
        try:
            answer = await self.ask("initialize", hello, seconds)
        except EngineError as error:
            if not self._junk:
                raise
            printed = f"It printed this, which is not ACP: {head(self._junk, _QUOTED_BYTES)}"
            raise EngineError(error.code, f"{error} {printed}") from None
        if (spoken := answer.get("protocolVersion")) != _PROTOCOL_VERSION:
            message = (
                f"{self.child.name} speaks version {spoken} of ACP, and not {_PROTOCOL_VERSION}."
            )
            raise EngineError(Code.ENGINE_UNAVAILABLE, message)
        self.declared = Declaration.read(answer)

    async def ask(self, method: str, params: Json, seconds: float) -> Json:
        """Calls a method. A refusal is an `EngineError` with the agent's own words."""
        try:
            answer: Any = await self.call(method, params, seconds)
        except RemoteError as error:
            raise self._explained(error.error, is_turn=method == "session/prompt") from error
        return answer if isinstance(answer, dict) else {}

    def _explained(self, error: Json, *, is_turn: bool) -> EngineError:
        data = error.get("data")
        details = data.get("details") or data.get("message") if isinstance(data, dict) else data
        words = ": ".join(map(str, filter(None, [error.get("message"), details]))).rstrip(".")
        if error.get("code") == AUTH_REQUIRED:
            advice = self.declared.login_advice.rstrip(".") or "Log in with its own command"
            return EngineError(Code.AUTH, f"{self.child.name} needs a login ({words}). {advice}.")
        code = classify(status_in(words), words) if is_turn else Code.TRANSPORT
        code = Code.ENGINE_ERROR if code is Code.TRANSPORT else code
        return EngineError(code, f"{self.child.name} failed: {words}.")


def _table(fields: Json, name: str) -> Json:
    return value if isinstance(value := fields.get(name), dict) else {}
