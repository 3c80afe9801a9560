"""Reads the JSON that an option names, which is a schema or a list of tools."""

from pathlib import Path
from typing import Any

from omniloop import v1
from omniloop.content.schemas import JsonError, json_text, parse_json
from omniloop.errors import OmniloopError
from omniloop.home import read_text


def read_schema(given: str) -> str:
    """Reads the schema in a file, or the one that was typed in place of a file's name."""
    return json_text(_read(given))


def read_tools(given: str) -> list[v1.HostTool]:
    """Reads tools that have the fields of `HostTool`, in snake or camel case.

    A tool's schema may be a JSON object as well as JSON text.
    """
    from google.protobuf.json_format import ParseDict, ParseError

    tools = _read(given)
    if not (isinstance(tools, list) and all(isinstance(tool, dict) for tool in tools)):
        raise OmniloopError(f"{_name(given)} must be a JSON list, with an object for each tool.")
    for tool in tools:
        for key in ("input_schema", "inputSchema"):
            if isinstance(tool.get(key), dict):
                tool[key] = json_text(tool[key])
    try:
        return [ParseDict(tool, v1.HostTool()) for tool in tools]
    except ParseError as error:
        raise OmniloopError(f"{_name(given)}: {error}") from None


def _read(given: str) -> Any:
    try:
        return parse_json(given if _is_inline(given) else read_text(Path(given)))
    except JsonError as error:
        raise OmniloopError(f"{_name(given)} {error}.") from None


def _is_inline(given: str) -> bool:
    return given.lstrip().startswith(("{", "["))


def _name(given: str) -> str:
    return "What you typed" if _is_inline(given) else given
