"""Writes a session as JSON lines, and makes a session from such lines. See docs/finding.md."""

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from google.protobuf import json_format
from google.protobuf.message import Message

from omniloop import v1
from omniloop.client.clients import Client
from omniloop.content.ids import new_id
from omniloop.errors import OmniloopError
from omniloop.limits import MAX_RPC_BYTES, MIB

FORMAT = 1
MAX_LOG_BYTES = MAX_RPC_BYTES - MIB
"""One session's events must fit one call of `ImportSession`."""

# The finished messages hold all that these did.
LIVE_KINDS = ("chunk", "tool_output", "attempt_discarded")


def ended_events(client: Client, session_id: str) -> Iterator[v1.Event]:
    """Yields a log without its live pieces, and without a turn that has not ended."""
    held: list[v1.Event] = []
    for event in client.watch(session_id, condensed=True):
        if event.WhichOneof("kind") not in LIVE_KINDS:
            held.append(event)
        if event.HasField("turn_ended") or not event.turn_id:
            yield from held
            held.clear()


def export_lines(client: Client, session_id: str, warn: Callable[[str], None]) -> Iterator[str]:
    """Yields the session, its images and its events, and then those of each of its subagents."""
    yield json.dumps({"omniloop_export": FORMAT})
    waiting, images = [session_id], set[str]()
    while waiting:
        session, size = client.get_session(waiting.pop(0)), 0
        yield _line("session", session)
        for event in ended_events(client, session.id):
            for image in (it.image for it in event.message.content if it.HasField("image")):
                if image.id not in images:
                    images.add(image.id)
                    yield _line("image", v1.AttachmentData(data=client.get_attachment(image.id)))
            size += event.ByteSize()
            yield _line("event", event)
        if size > MAX_LOG_BYTES:
            warn(f"The log of {session.id} is too large to be imported again.")
        children = client.list_sessions(parent_id=session.id, with_archived=True)
        waiting += [it.id for it in children if it.relation == v1.RELATION_SUBAGENT][::-1]
    yield json.dumps({"end": True})


@dataclass
class Export:
    """What a file holds. The first session is the one that was exported."""

    sessions: list[v1.ImportSessionRequest] = field(default_factory=list)
    images: list[bytes] = field(default_factory=list)


def read_export(lines: Iterable[bytes]) -> Export:
    """Reads all the lines, so that a faulty file imports nothing."""
    export, size, is_begun = Export(), 0, False
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            match json.loads(line), is_begun:
                case {"omniloop_export": version}, False:
                    if version != FORMAT:
                        raise OmniloopError("A newer omniloop has written this export.")
                    is_begun = True
                case {"session": session}, True:
                    export.sessions.append(v1.ImportSessionRequest())
                    size = _parse(session, export.sessions[-1].session)
                case {"event": event}, True:
                    size += _parse(event, export.sessions[-1].events.add())
                case {"image": image}, True:
                    _parse(image, stored := v1.AttachmentData())
                    export.images.append(stored.data)
                case {"end": True}, True if export.sessions:
                    return export
                case _:
                    raise ValueError("it is of no known kind")
        except (ValueError, TypeError, IndexError, RecursionError, json_format.ParseError) as error:
            why = f"Line {number} is not from `omniloop export --format jsonl`: {str(error)[:200]}"
            raise OmniloopError(why) from None
        if size > MAX_LOG_BYTES:
            raise OmniloopError(
                f"A log may have at most {MAX_LOG_BYTES // MIB} MiB to be imported."
            )
    raise OmniloopError("The export is empty, or has been cut short.")


def import_export(client: Client, export: Export) -> v1.ImportSessionResponse:
    """Makes the sessions, under new ids. A repeat adds only what is missing."""
    for image in export.images:
        client.put_attachment(image)
    first, *subagents = export.sessions
    for request in export.sessions:
        _prepare(request.session)
    first.session.parent_id, first.session.relation = "", v1.RELATION_UNSPECIFIED
    found = client.import_session(first.session, (), validate_only=True)
    own_id = found.session.id or new_id()
    ids = {it.session.id: _derived_id(own_id, it.session.id) for it in subagents}
    ids[first.session.id] = own_id
    responses = []
    for request in export.sessions:
        session = request.session
        session.parent_id = ids.get(session.parent_id, "")
        for link in (it.subagent_started for it in request.events):
            if link.session_id in ids:
                link.session_id = ids[link.session_id]
        responses.append(client.import_session(session, request.events, new_id=ids[session.id]))
    return responses[0]


def _prepare(session: v1.Session) -> None:
    session.import_id = f"omniloop:{session.id}"
    session.cwd = session.worktree.source or session.cwd
    session.ClearField("worktree")
    # A file from elsewhere must not grant itself anything beyond the sandbox.
    permissions = session.permissions
    permissions.trust_workspace = False
    for name in ("trust_user_settings", "allow", "add_dirs"):
        permissions.ClearField(name)
    if permissions.network.mode == v1.NETWORK_MODE_ALL:
        permissions.ClearField("network")
    if not permissions.hide_credentials:
        permissions.ClearField("hide_credentials")
    permissions.sandbox = min(permissions.sandbox, v1.SANDBOX_MODE_WORKSPACE_WRITE)


def _derived_id(own_id: str, old_id: str) -> str:
    return hashlib.sha256(f"{own_id} {old_id}".encode()).hexdigest()[: len(own_id)]


def _line(kind: str, message: Message) -> str:
    return json.dumps({kind: json_format.MessageToDict(message)})


def _parse(fields: object, message: Message) -> int:
    if not isinstance(fields, dict):
        raise TypeError("an object is missing")
    return json_format.ParseDict(fields, message, ignore_unknown_fields=True).ByteSize()
