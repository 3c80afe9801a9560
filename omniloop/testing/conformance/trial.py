"""Runs the sessions and turns that the checks need."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import grpc

from omniloop import v1
from omniloop.config import split_address
from omniloop.content.ids import new_id
from omniloop.errors import OmniloopError
from omniloop.home import find_home
from omniloop.testing.conformance.peer import Peer, our_id
from omniloop.testing.conformance.promise import BrokenPromiseError, NotApplicableError, require
from omniloop.testing.model import ScriptedModel
from omniloop.testing.reply import Gate, PortableTool, Reply
from omniloop.testing.request import Request
from omniloop.testing.script import Script, ScriptedReply
from omniloop.testing.system import ROUTES

if TYPE_CHECKING:
    from omniloop.testing.conformance.probes import Probes
    from omniloop.testing.conformance.run import Target

BEFORE_GATE, AFTER_GATE = "So far, ", "and the rest."


@dataclass
class TrialTurn:
    """Follows a turn that a check has handed to the service."""

    peer: Peer
    order: v1.StartTurn
    script: Script

    @property
    def id(self) -> str:
        return self.order.turn_id

    @property
    def events(self) -> list[v1.Event]:
        log = self.peer.logs[self.order.session.session_id]
        return [event for event in log if event.turn_id == self.id]

    def of_kind(self, kind: str) -> list[Any]:
        """Returns the payloads of the turn's events of one kind, so far."""
        return [getattr(event, kind) for event in self.events if event.WhichOneof("kind") == kind]

    def messages(self, role: v1.Role.ValueType) -> list[v1.Message]:
        return [message for message in self.of_kind("message") if message.role == role]

    def text(self, role: v1.Role.ValueType) -> str:
        return "".join(block.text for message in self.messages(role) for block in message.content)

    @property
    def request(self) -> Request:
        """Returns the turn's last request to the model."""
        require(self.script.requests, "The prompt did not reach the model.")
        return self.script.requests[-1]

    async def until(self, condition: Callable[[], object], awaited: str) -> None:
        """Waits for something that has to come before the turn ends."""
        await self.peer.until(lambda: condition() or self.of_kind("turn_ended"), awaited)
        if not condition():
            ended = self.of_kind("turn_ended")[0]
            raise BrokenPromiseError(f"The turn ended {_describe(ended)} before {awaited}.")

    async def end(
        self, reason: v1.TurnEndReason.ValueType = v1.TURN_END_REASON_COMPLETED
    ) -> v1.TurnEnded:
        """Waits for its end, which must be for this reason."""
        await self.peer.until(lambda: self.of_kind("turn_ended"), "the end of the turn")
        ended: v1.TurnEnded = self.of_kind("turn_ended")[0]
        expected = _describe(v1.TurnEnded(reason=reason))
        require(ended.reason == reason, f"The turn ended {_describe(ended)}, not {expected}.")
        return ended

    async def require_hung_up(self) -> None:
        """Fails the check unless its call to the model is closed."""
        try:
            await self.request.wait_hung_up_async(self.peer.patience)
        except TimeoutError:
            raise BrokenPromiseError("The call to the model stayed open.") from None

    async def cancel(self) -> None:
        session_id = self.order.session.session_id
        await self.peer.order(cancel_turn=v1.CancelTurn(session_id=session_id, turn_id=self.id))


class Trial:
    """One run of the checks. They share a session until one fails, as opening one is slow."""

    def __init__(self, peer: Peer, model: ScriptedModel, target: "Target") -> None:
        self.peer = peer
        self.model = model
        self.cwd = target.cwd
        self.address = split_address(target.address)
        self.state_folder = (target.home or find_home()) / "engines" / peer.identity.engine
        self.probes: Probes | None = None
        self.key = f"sk-scripted-{new_id()}"
        self.sandbox = v1.SANDBOX_MODE_READ_ONLY
        self._session_ids: list[str] = []

    @cached_property
    def session(self) -> v1.SessionSetup:
        """Returns the session that the checks share."""
        return self.new_session()

    def new_session(self) -> v1.SessionSetup:
        """Makes a session whose route is the scripted model. `clear` deletes it."""
        apis = self.peer.identity.description.apis
        name, (api, model) = next(route for route in ROUTES.items() if route[1][0] in apis)
        self._session_ids.append(session_id := our_id())
        self.peer.follow(session_id)
        url = self.model.base_url(api)
        return v1.SessionSetup(
            session_id=session_id,
            cwd=self.cwd,
            model=model,
            route=v1.Route(name=name, api=api, base_url=url, api_key=self.key, region="us-east-1"),
            route_reason="The conformance checks chose it.",
            permissions=v1.Permissions(
                sandbox=self.sandbox, approvals=v1.APPROVAL_POLICY_NEVER, trust_workspace=False
            ),
        )

    async def settle(self) -> None:
        """Learns the workspace's real path, and whether the engine can confine its tools here."""
        try:
            checked = await self._check_session()
        except grpc.RpcError:
            self.sandbox = v1.SANDBOX_MODE_DANGER_FULL_ACCESS
            checked = await self._check_session()
        self.cwd = checked.cwd or self.cwd

    def require_sandbox(self) -> None:
        """Skips a check on an engine that has refused a read-only session."""
        if self.sandbox != v1.SANDBOX_MODE_READ_ONLY:
            raise NotApplicableError("It refuses read-only sessions here.")

    async def start(
        self,
        *replies: ScriptedReply,
        session: v1.SessionSetup | None = None,
        images: Sequence[v1.AttachmentData] = (),
        **fields: Any,
    ) -> TrialTurn:
        """Hands over a prompt that the model answers with these replies."""
        session = session or self.session
        log = self.peer.logs[session.session_id]
        session.has_history |= any(event.message.role == v1.ROLE_ASSISTANT for event in log)
        script = self.model.on(f"Task {new_id()}", *replies)
        content = [v1.ContentBlock(text=script.phrase)]
        content += [v1.ContentBlock(image=image.attachment) for image in images]
        order = v1.StartTurn(
            session=session, turn_id=our_id(), content=content, attachments=images, **fields
        )
        await self.peer.order(start_turn=order)
        return TrialTurn(self.peer, order, script)

    async def run(
        self, *replies: ScriptedReply, session: v1.SessionSetup | None = None
    ) -> TrialTurn:
        """Runs a turn, which must complete."""
        turn = await self.start(*replies, session=session)
        await turn.end()
        return turn

    async def hold(self) -> tuple[TrialTurn, Gate]:
        """Starts a turn, and reads it up to a gate in the middle of its answer."""
        gate = Gate()
        turn = await self.start(Reply(BEFORE_GATE, gate, AFTER_GATE))

        def has_streamed() -> bool:
            return BEFORE_GATE in "".join(chunk.text_delta for chunk in turn.of_kind("chunk"))

        await turn.until(has_streamed, "the text that the model has sent")
        return turn, gate

    async def use_tool(
        self, tool: PortableTool, session: v1.SessionSetup | None = None
    ) -> TrialTurn:
        """Starts a turn in which the model calls a tool, if the engine offers one for that."""
        if not self._agent_requests():
            await self.run("Ready.")
        try:
            tool.native_call(self._agent_requests()[-1])
        except OmniloopError as error:
            raise NotApplicableError(f"The scripted model cannot do this: {error}.") from None
        return await self.start(Reply(tool), "Done.", session=session)

    async def delete(self, session_id: str) -> None:
        """Deletes a session, and waits until the engine says that it has."""
        await self.peer.order(delete_session=session_id)
        await self.peer.until_entry(session_deleted=session_id)

    async def clear(self) -> None:
        """Starts again, on a new stream and with no session."""
        self.__dict__.pop("session", None)
        session_ids, self._session_ids = self._session_ids, []
        self.peer.stop_checking()
        self.peer.detach()
        probes, self.probes = self.probes, None
        try:
            await self.peer.attach()
            for session_id in session_ids:
                await self.delete(session_id)
        finally:
            if probes:
                probes.remove()

    def _agent_requests(self) -> list[Request]:
        return [request for request in self.model.requests if not request.is_side_request]

    async def _check_session(self) -> Any:
        request = v1.CheckSessionRequest(session=self.new_session())
        return await self.peer.call("CheckSession", request)


def _describe(ended: v1.TurnEnded) -> str:
    reason = v1.TurnEndReason.Name(ended.reason).removeprefix("TURN_END_REASON_").lower()
    failure = ended.failure
    return f"as {reason} ({failure.code}: {failure.message})" if failure.code else f"as {reason}"
