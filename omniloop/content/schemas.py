"""JSON from hosts and models, and the JSON Schemas that it must fit."""

import asyncio
import json
import math
import subprocess
import sys
from typing import TYPE_CHECKING, Any

from omniloop.content.text import head
from omniloop.errors import OmniloopError
from omniloop.limits import MAX_JSON_DEPTH, MAX_VALUE_BYTES

if TYPE_CHECKING:
    from jsonschema_rs import Validator

PROBLEM_BYTES = 400


class JsonError(OmniloopError):
    """The words complete a sentence that begins with what was being read."""


def parse_json(text: str) -> Any:
    """The value, which any JSON library could write and read again."""
    too_deep = JsonError(f"is nested more than {MAX_JSON_DEPTH} deep")
    try:
        value = json.loads(text, parse_float=_finite, parse_constant=_finite)
        json_text(value).encode()  # An escape can spell half of a surrogate pair.
    except RecursionError:
        raise too_deep from None
    except ValueError as error:
        raise JsonError(f"is not JSON: {error}") from None
    if _depth(value) > MAX_JSON_DEPTH:
        raise too_deep
    return value


def json_text(value: object) -> str:
    """The value on one line."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


class Schema:
    """A checked schema. A `$ref` reaches no file or host, and a pattern's work is bounded."""

    def __init__(self, text: str) -> None:
        self.document: dict[str, Any] = parse_json(text)
        if not isinstance(self.document, dict):
            raise JsonError("is not a JSON object")
        self._validator = validator_for(self.document)

    def checked(self, text: str) -> str | None:
        """The value in `text` if it fits, written anew so that all readers see the same one."""
        try:
            value, rewritten = _parse_value(text)
        except JsonError:
            return None
        return rewritten if self._validator.is_valid(value) else None

    async def why_not(self, text: str) -> str:
        """What is wrong with a text that `checked` refused, in the form of a `JsonError`."""
        try:
            value, _ = _parse_value(text)
        except JsonError as error:
            return str(error)
        given = json_text([self.document, value]).encode()
        command = [sys.executable, "-P", "-m", "omniloop.content.schema_problems"]
        run = await asyncio.to_thread(subprocess.run, command, input=given, capture_output=True)
        return f"does not fit the schema: {run.stdout.decode()}".removesuffix(": ")


def validator_for(schema: dict[str, Any]) -> "Validator":
    """Raises `JsonError` if the schema is not valid."""
    import jsonschema_rs  # Most sessions have no schema, and it takes 10 MB.

    try:
        return jsonschema_rs.validator_for(schema, offline=True, validate_formats=True)
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        why = head(str(error).partition("\n")[0], PROBLEM_BYTES)
        raise JsonError(f"is not a valid JSON Schema: {why}") from None


def _parse_value(text: str) -> tuple[Any, str]:
    value = parse_json(text)
    if len((rewritten := json_text(value)).encode()) > MAX_VALUE_BYTES:
        raise JsonError(f"has more than {MAX_VALUE_BYTES:,} bytes")
    return value, rewritten


def _finite(digits: str) -> float:
    if not math.isfinite(number := float(digits)):
        raise ValueError(f"{digits[:50]} is not a finite number")
    return number


def _depth(value: object) -> int:
    depth, level = 0, [value]
    while containers := [item for item in level if isinstance(item, dict | list)]:
        depth += 1
        level = [
            child
            for item in containers
            for child in (item.values() if isinstance(item, dict) else item)
        ]
    return depth
