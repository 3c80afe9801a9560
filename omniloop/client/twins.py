"""One body of code for the blocking client and the async one.

All logic is written once, as coroutines. Under the blocking client they wait by blocking and never
suspend, so a single `send` runs one to its end, with no event loop and no thread.
"""

from collections.abc import AsyncGenerator, Callable, Coroutine, Generator
from functools import update_wrapper, wraps
from types import MethodType
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar, overload

P = ParamSpec("P")
T = TypeVar("T")


class Blocking:
    """Marks a class whose `call` and `iteration` methods block."""


def finish(coroutine: Coroutine[Any, Any, T]) -> T:
    """Runs a coroutine that never suspends."""
    try:
        coroutine.send(None)
    except StopIteration as stop:
        result: T = stop.value
        return result
    raise RuntimeError("a blocking call tried to suspend")


def unroll(items: AsyncGenerator[T, None]) -> Generator[T, None, None]:
    """Iterates an async generator that never suspends."""
    try:
        while True:
            yield finish(items.__anext__())
    except StopAsyncIteration:
        return
    finally:
        finish(items.aclose())


class _Twin:
    def __init__(self, method: Callable[..., Any], block: Callable[[Any], Any]) -> None:
        @wraps(method)
        def blocking(*args: Any, **kwargs: Any) -> Any:
            return block(method(*args, **kwargs))

        self._method, self._blocking = method, blocking
        update_wrapper(self, method)  # type: ignore[arg-type]

    def _bind(self, instance: object) -> Any:
        if instance is None:
            return self
        method = self._blocking if isinstance(instance, Blocking) else self._method
        return MethodType(method, instance)


class call(_Twin, Generic[P, T]):  # noqa: N801
    """Decorates a coroutine method, which on a `Blocking` class returns its result."""

    def __init__(self, method: Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]) -> None:
        super().__init__(method, finish)

    @overload
    def __get__(self, instance: None, owner: type) -> Self: ...
    @overload
    def __get__(self, instance: Blocking, owner: type) -> Callable[P, T]: ...
    @overload
    def __get__(self, instance: object, owner: type) -> Callable[P, Coroutine[Any, Any, T]]: ...
    def __get__(self, instance: object, owner: type) -> Any:
        return self._bind(instance)


class iteration(_Twin, Generic[P, T]):  # noqa: N801
    """Decorates an async generator method, which on a `Blocking` class is a plain generator."""

    def __init__(self, method: Callable[Concatenate[Any, P], AsyncGenerator[T, None]]) -> None:
        super().__init__(method, unroll)

    @overload
    def __get__(self, instance: None, owner: type) -> Self: ...
    @overload
    def __get__(self, instance: Blocking, owner: type) -> Callable[P, Generator[T, None, None]]: ...
    @overload
    def __get__(self, instance: object, owner: type) -> Callable[P, AsyncGenerator[T, None]]: ...
    def __get__(self, instance: object, owner: type) -> Any:
        return self._bind(instance)
