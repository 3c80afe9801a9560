"""Plain arguments into messages, with one clear line for those that cannot be sent."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

from google.protobuf.message import Message

from omniloop import v1
from omniloop.limits import MAX_ATTACHMENT_BYTES, MIB
from omniloop.status import CallError, Reason
from omniloop.vocabulary import Approvals, Sandbox

M = TypeVar("M", bound=Message)
Name = TypeVar("Name", Sandbox, Approvals)

Image = bytes | str | os.PathLike[str] | v1.Attachment
"""A picture's bytes, its file, or the attachment that it is already stored as."""


def build(kind: type[M], **fields: Any) -> M:
    """A message. Fields that are None stay unset."""
    try:
        return kind(**fields)
    except UnicodeError:
        raise _invalid("Text must be valid Unicode: this holds bytes that are not UTF-8.") from None


def permissions(sandbox: str | None, approvals: str | None, trust: bool | None) -> v1.Permissions:
    """What is None stays unset."""
    return build(
        v1.Permissions,
        sandbox=None if sandbox is None else _choose(Sandbox, sandbox).wire,
        approvals=None if approvals is None else _choose(Approvals, approvals).wire,
        trust_workspace=trust,
    )


def response(
    allow: bool | None, answers: Sequence[str | Sequence[str]] | None, message: str
) -> v1.InteractionResponse:
    """A decision, or an answer to each question."""
    if (allow is None) == (answers is None) or isinstance(answers, str):
        raise _invalid("Give either allow, or a list of answers with one for each question.")
    if answers is None:
        return v1.InteractionResponse(decision=build(v1.Decision, allow=allow, message=message))
    given = [build(v1.Answer, values=[a] if isinstance(a, str) else a) for a in answers]
    return v1.InteractionResponse(answers=v1.Answers(answers=given))


def image_bytes(image: bytes | str | os.PathLike[str]) -> bytes:
    """The bytes themselves, or those of the file."""
    name = "The image"
    if not isinstance(image, bytes):
        name = os.fspath(image)
        try:
            with Path(image).open("rb") as file:
                image = file.read(MAX_ATTACHMENT_BYTES + 1)
        except OSError as error:
            raise _invalid(f"Cannot read {name}: {error.strerror}.") from None
    if len(image) > MAX_ATTACHMENT_BYTES:
        raise _invalid(f"{name} is larger than {MAX_ATTACHMENT_BYTES // MIB} MiB.")
    return image


def _choose(names: type[Name], name: str) -> Name:
    try:
        return names(name.strip().lower())
    except ValueError:
        field = names.__name__.lower()
        raise _invalid(f"Unknown {field} {name!r}. Choose from {', '.join(names)}.") from None


def _invalid(message: str) -> CallError:
    return CallError(Reason.INVALID_FIELD, message)
