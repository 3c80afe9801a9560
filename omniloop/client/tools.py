"""Turns Python functions into tools that the model can call."""

import inspect
import json
from collections.abc import Callable, Iterable
from typing import Any, cast

from omniloop import v1
from omniloop.client.arguments import build
from omniloop.service.status import CallError, Reason


class FunctionTool:
    """Wraps a function as a tool. The function's annotations give the schema of its arguments.

    You need this only to set the tool's name, description or timeout. Otherwise pass the function
    itself, and the model sees its name and docstring.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        *,
        name: str | None = None,
        description: str | None = None,
        timeout_seconds: float | None = None,
    ) -> None:
        import pydantic

        self.is_async = inspect.iscoroutinefunction(function)
        name = name or getattr(function, "__name__", "")
        try:
            self._caller: pydantic.TypeAdapter[Any] = pydantic.TypeAdapter(cast(Any, function))
            schema = self._caller.json_schema()
        except pydantic.PydanticUserError as error:
            message = f"The tool {name} has no JSON Schema: {error.message.partition('.')[0]}."
            raise CallError(Reason.INVALID_FIELD, message) from error
        self.declaration = build(
            v1.HostTool,
            name=name,
            description=description or inspect.getdoc(function),
            input_schema=json.dumps(schema),
            timeout_seconds=timeout_seconds,
        )

    def invoke(self, arguments: str) -> Any:
        """Converts a call's JSON to the types of the parameters, and calls the function."""
        return self._caller.validate_json(arguments)


ToolLike = Callable[..., Any] | FunctionTool | v1.HostTool
"""The client runs a function itself. A `HostTool` is only declared, and you call `respond`."""


def split_tools(tools: Iterable[ToolLike]) -> tuple[list[v1.HostTool], dict[str, FunctionTool]]:
    """Returns the declaration of every tool, and by name the tools that the client can run."""
    given = [
        tool if isinstance(tool, FunctionTool | v1.HostTool) else FunctionTool(tool)
        for tool in tools
    ]
    return (
        [tool.declaration if isinstance(tool, FunctionTool) else tool for tool in given],
        {tool.declaration.name: tool for tool in given if isinstance(tool, FunctionTool)},
    )
