"""Checks on what hosts send, against the limits in `omniloop.limits`."""

from collections.abc import Sequence

from google.protobuf.message import Message

from omniloop import v1
from omniloop.limits import (
    MAX_INSTRUCTIONS_BYTES,
    MAX_NAME_BYTES,
    MAX_PATH_BYTES,
    MAX_PROMPT_ATTACHMENT_BYTES,
    MAX_PROMPT_BLOCKS,
    MAX_PROMPT_BYTES,
)
from omniloop.status import CallError, Reason
from omniloop.vocabulary import REASONING_EFFORTS
from router_service.store import StoredSession, Tables

_TEXT_LIMITS = {"cwd": MAX_PATH_BYTES, "instructions": MAX_INSTRUCTIONS_BYTES}


def invalid(message: str) -> CallError:
    """The refusal of a malformed request."""
    return CallError(Reason.INVALID_FIELD, message)


def check_size(what: str, size: int, limit: int, unit: str = "bytes") -> None:
    """Refuses a size past its limit."""
    if size > limit:
        raise invalid(f"{what} has {size:,} {unit}. The limit is {limit:,}.")


def check_fields(request: Message) -> None:
    """Checks the plain fields of any request, which mean the same wherever they appear."""
    for field, value in request.ListFields():
        if isinstance(value, str):
            limit = _TEXT_LIMITS.get(field.name, MAX_NAME_BYTES)
            check_size(field.name, len(value.encode()), limit)
        if field.name == "reasoning_effort" and value not in ("", *REASONING_EFFORTS):
            choices = ", ".join(REASONING_EFFORTS)
            raise invalid(f"reasoning_effort must be one of {choices}, not {value!r}.")
        if field.name == "permissions" and not (
            value.sandbox in v1.SandboxMode.values()
            and value.approvals in v1.ApprovalPolicy.values()
        ):
            raise invalid("permissions has a sandbox mode or an approval policy that is unknown.")


def checked_content(tables: Tables, content: Sequence[v1.ContentBlock]) -> list[v1.ContentBlock]:
    """A prompt's or a steer's blocks, with each image's reference filled in."""
    check_size("The prompt", len(content), MAX_PROMPT_BLOCKS, "blocks")
    blocks = []
    for block in content:
        if block.HasField("image"):
            blocks.append(v1.ContentBlock(image=tables.attachments.describe(block.image.id)))
        elif block.HasField("text"):
            blocks.append(v1.ContentBlock(text=block.text))
        else:
            raise invalid("A prompt takes only text and image blocks.")
    check_size("The prompt's text", sum(len(b.text.encode()) for b in blocks), MAX_PROMPT_BYTES)
    image_bytes = sum(block.image.size for block in blocks)
    check_size("The prompt's set of images", image_bytes, MAX_PROMPT_ATTACHMENT_BYTES)
    if not image_bytes and not any(block.text.strip() for block in blocks):
        raise invalid("The prompt is empty.")
    return blocks


def drivable(tables: Tables, session_id: str) -> StoredSession:
    """The session, which must be one that a host may act on."""
    stored = tables.sessions.get(session_id)
    if stored.session.relation == v1.RELATION_SUBAGENT:
        message = f"A subagent is view-only. Use its parent, {stored.session.parent_id}."
        raise CallError(Reason.VIEW_ONLY, message)
    return stored
