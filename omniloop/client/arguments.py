"""Turns a method's plain arguments into messages, or says in one line why they cannot be sent."""

import json
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from google.protobuf.message import Message

from omniloop import v1
from omniloop.limits import MAX_ATTACHMENT_BYTES, MIB
from omniloop.permissions import read_network, with_absolute_folder
from omniloop.service.status import CallError, Reason
from omniloop.vocabulary import Approvals, Sandbox

M = TypeVar("M", bound=Message)
Name = TypeVar("Name", Sandbox, Approvals)

Image = bytes | str | os.PathLike[str] | v1.Attachment
"""An image is given as its bytes, as the path of its file, or as a stored attachment."""

Words = str | Iterable[str]
"""One string stands for a list that holds only it."""

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

SchemaLike = type[Any] | Mapping[str, Any] | str
"""A schema is given as a type that Pydantic takes, or as a JSON Schema in a dict or a string."""


def build(kind: type[M], **fields: Any) -> M:
    """Makes a message. Fields that are None stay unset."""
    try:
        return kind(**fields)
    except UnicodeError:
        raise _invalid("Text must be valid Unicode: this holds bytes that are not UTF-8.") from None
    except ValueError as error:
        raise _invalid(f"{error}.") from None


def permissions(
    sandbox: str | None,
    approvals: str | None,
    trust: bool | None,
    *,
    network: Words | None = None,
    hide_credentials: bool | None = None,
    add_dirs: Paths | None = None,
    allow: Words | None = None,
    deny: Words | None = None,
    trust_user_settings: bool | None = None,
) -> v1.Permissions:
    """Makes a `Permissions` message. Arguments that are None stay unset."""
    try:
        hosts = None if network is None else read_network(network)
    except ValueError as error:
        raise _invalid(f"In network, {error}.") from None
    return build(
        v1.Permissions,
        sandbox=None if sandbox is None else _choose(Sandbox, sandbox).wire,
        approvals=None if approvals is None else _choose(Approvals, approvals).wire,
        trust_workspace=trust,
        network=hosts,
        hide_credentials=hide_credentials,
        add_dirs=_strings(add_dirs, lambda folder: str(Path(folder).absolute())),
        allow=_strings(allow, with_absolute_folder),
        deny=_strings(deny, with_absolute_folder),
        trust_user_settings=trust_user_settings,
    )


def variables(env: Mapping[str, str] | None) -> v1.Variables | None:
    """Makes the message for a session's variables."""
    return None if env is None else build(v1.Variables, values=env)


def strings(given: Words | None) -> v1.Strings | None:
    """Makes the message for a list of names."""
    return _strings(given, str)


def _strings(given: Paths | None, complete: Callable[[str], str]) -> v1.Strings | None:
    if given is None:
        return None
    items = [given] if isinstance(given, str | os.PathLike) else given
    return build(v1.Strings, values=[complete(os.fspath(item)) for item in items])


def response(
    allow: bool | None,
    message: str,
    answers: Sequence[str | Sequence[str]] | None,
    result: str | None,
    is_error: bool,
    remember: Words = (),
) -> v1.InteractionResponse:
    """Makes the message for a decision, for an answer to each question, or for a tool's result."""
    if sum(each is not None for each in (allow, answers, result)) != 1 or isinstance(answers, str):
        raise _invalid(
            "Give one of allow, tool_result, and a list of answers with one for each question."
        )
    if result is not None:
        return v1.InteractionResponse(
            tool_result=build(v1.HostToolResult, text=result, is_error=is_error)
        )
    if answers is None:
        rules = (_strings(remember, with_absolute_folder) or v1.Strings()).values
        decision = build(v1.Decision, allow=allow, message=message, remember=rules)
        return v1.InteractionResponse(decision=decision)
    given = [build(v1.Answer, values=[a] if isinstance(a, str) else a) for a in answers]
    return v1.InteractionResponse(answers=v1.Answers(answers=given))


def schema_text(schema: SchemaLike | None) -> str | None:
    """Returns a schema as the JSON text that the router takes."""
    if schema is None or isinstance(schema, str):
        return schema
    if isinstance(schema, Mapping):
        return json.dumps(dict(schema))
    import pydantic

    try:
        return json.dumps(pydantic.TypeAdapter(schema).json_schema())
    except pydantic.PydanticUserError as error:
        raise _invalid(
            f"{schema!r} has no JSON Schema: {error.message.partition('.')[0]}."
        ) from error


def states(given: Words) -> list[v1.SessionState.ValueType]:
    """Reads words such as "running"."""
    known = {state_word(state): state for state in v1.SessionState.values()[1:]}
    words = [word.strip().lower() for word in ([given] if isinstance(given, str) else given)]
    if unknown := [word for word in words if word not in known]:
        raise _invalid(f"Unknown state {unknown[0]!r}. Choose from {', '.join(known)}.")
    return [known[word] for word in words]


def state_word(state: v1.SessionState.ValueType) -> str:
    """Returns a session's state as people write it."""
    return v1.SessionState.Name(state).removeprefix("SESSION_STATE_").lower()


def image_bytes(image: bytes | str | os.PathLike[str]) -> bytes:
    """Returns an image's bytes, which it reads from the file if it is given a path."""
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
