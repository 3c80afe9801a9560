"""Python functions as a session's tools."""

import inspect
import json
from collections.abc import Callable, Iterable
from typing import Any, cast

from omniloop import v1
from omniloop.client.arguments import build
from omniloop.service.status import CallError, Reason


class FunctionTool:
    """A function that the model can call. Its annotations give the schema of its arguments.

    A plain function serves as well, where its own name and docstring will do.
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
        """Calls the function with a call's JSON, converted to its parameters' types."""
        return self._caller.validate_json(arguments)


ToolLike = Callable[..., Any] | FunctionTool | v1.HostTool
"""A `HostTool` is only declared: answer its calls with `respond`."""


def sort_tools(tools: Iterable[ToolLike]) -> tuple[list[v1.HostTool], dict[str, FunctionTool]]:
    """The declarations, and by name the tools that the client can run."""
    given = [
        tool if isinstance(tool, FunctionTool | v1.HostTool) else FunctionTool(tool)
        for tool in tools
    ]
    return (
        [tool.declaration if isinstance(tool, FunctionTool) else tool for tool in given],
        {tool.declaration.name: tool for tool in given if isinstance(tool, FunctionTool)},
    )
