"""JSON from hosts and models, and the JSON Schemas that it must fit."""

import json
import math
from itertools import islice
from typing import Any

from omniloop.errors import OmniloopError
from omniloop.limits import MAX_JSON_DEPTH, MAX_VALUE_BYTES
from omniloop.text import head

_PROBLEMS_SHOWN = 5
_PROBLEM_BYTES = 400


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
        import jsonschema_rs  # Most sessions have no schema, and it takes 10 MB.

        self.document: dict[str, Any] = parse_json(text)
        if not isinstance(self.document, dict):
            raise JsonError("is not a JSON object")
        try:
            self._validator = jsonschema_rs.validator_for(
                self.document, offline=True, validate_formats=True
            )
        except (ValueError, jsonschema_rs.ReferencingError) as error:
            why = head(str(error).partition("\n")[0], _PROBLEM_BYTES)
            raise JsonError(f"is not a valid JSON Schema: {why}") from None

    def checked(self, text: str) -> str:
        """The value in `text` if it fits, written anew so that all readers see the same one."""
        value = parse_json(text)
        if len((text := json_text(value)).encode()) > MAX_VALUE_BYTES:
            raise JsonError(f"has more than {MAX_VALUE_BYTES:,} bytes")
        problems = [
            head(f"at /{'/'.join(map(str, error.instance_path))}, {error.message}", _PROBLEM_BYTES)
            for error in islice(self._validator.iter_errors(value), _PROBLEMS_SHOWN)
        ]
        if problems:
            raise JsonError(f"does not fit the schema: {'; '.join(problems)}")
        return text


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
