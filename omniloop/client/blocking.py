"""Lets the blocking client and the async one share one body of code.

Each method is written once, as a coroutine. Under the blocking client such a coroutine waits by
blocking and never suspends, so a single `send` runs it to its end, with no event loop and no
thread.
"""

from collections.abc import AsyncGenerator, Callable, Coroutine, Generator
from functools import update_wrapper, wraps
from types import FunctionType, MethodType
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar, overload

P = ParamSpec("P")
T = TypeVar("T")


class Blocking:
    """On a class that inherits from this, the methods that this module decorates block."""


def run_blocking(coroutine: Coroutine[Any, Any, T]) -> T:
    """Runs a coroutine that never suspends."""
    try:
        coroutine.send(None)
    except StopIteration as stop:
        result: T = stop.value
        return result
    raise RuntimeError("a blocking call tried to suspend")


async def outcome_of(called: Coroutine[Any, Any, T]) -> T:
    """Lets one such method call another, which under the blocking client has its result at once."""
    return await called if isinstance(called, Coroutine) else called


def iterate_blocking(items: AsyncGenerator[T, None]) -> Generator[T, None, None]:
    """Iterates an async generator that never suspends."""
    try:
        while True:
            yield run_blocking(items.__anext__())
    except StopAsyncIteration:
        return
    finally:
        run_blocking(items.aclose())


class _Method:
    def __init__(self, method: Callable[..., Any], block: Callable[[Any], Any]) -> None:
        @wraps(method)
        def blocking(*args: Any, **kwargs: Any) -> Any:
            return block(method(*args, **kwargs))

        self._method, self._blocking = method, blocking
        update_wrapper(self, method)  # type: ignore[arg-type]

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """`create_autospec` then knows that the first parameter is `self`."""
        return FunctionType

    def _bind(self, instance: object, owner: type) -> Any:
        """On the class it gives a plain function, which `inspect` and `mock` understand."""
        method = self._blocking if issubclass(owner, Blocking) else self._method
        return method if instance is None else MethodType(method, instance)


class blocking_or_async(_Method, Generic[P, T]):  # noqa: N801
    """Decorates a coroutine method. On a `Blocking` class the method returns its result."""

    def __init__(self, method: Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]) -> None:
        super().__init__(method, run_blocking)

    @overload
    def __get__(self, instance: None, owner: type) -> Callable[..., Any]: ...
    @overload
    def __get__(self, instance: Blocking, owner: type) -> Callable[P, T]: ...
    @overload
    def __get__(self, instance: object, owner: type) -> Callable[P, Coroutine[Any, Any, T]]: ...
    def __get__(self, instance: object, owner: type) -> Any:
        return self._bind(instance, owner)


class blocking_or_async_generator(_Method, Generic[P, T]):  # noqa: N801
    """Decorates an async generator method. On a `Blocking` class it gives a plain generator."""

    def __init__(self, method: Callable[Concatenate[Any, P], AsyncGenerator[T, None]]) -> None:
        super().__init__(method, iterate_blocking)

    @overload
    def __get__(self, instance: None, owner: type) -> Callable[..., Any]: ...
    @overload
    def __get__(self, instance: Blocking, owner: type) -> Callable[P, Generator[T, None, None]]: ...
    @overload
    def __get__(self, instance: object, owner: type) -> Callable[P, AsyncGenerator[T, None]]: ...
    def __get__(self, instance: object, owner: type) -> Any:
        return self._bind(instance, owner)
