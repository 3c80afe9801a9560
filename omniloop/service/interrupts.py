"""Makes Ctrl-C quiet while a program is still importing its modules."""

import os

# The public `signal` module imports `enum`, and a Ctrl-C during that import would be too early.
from _signal import SIGINT, default_int_handler, getsignal, signal  # type: ignore[import-not-found]

_INTERRUPTED = 130  # A shell reports this for a program that SIGINT ended.


def exit_on_interrupt() -> None:
    """Makes Ctrl-C end the process at once, with no traceback.

    An entry point calls this before its slow imports, when there is nothing yet to clean up.
    Catching `KeyboardInterrupt` would not do: an import can swallow it or raise another error.
    """
    if getsignal(SIGINT) is default_int_handler:  # A shell's background job goes on ignoring it.
        signal(SIGINT, _exit)


def raise_on_interrupt() -> None:
    """Undoes `exit_on_interrupt`, so that Ctrl-C raises `KeyboardInterrupt` again."""
    if getsignal(SIGINT) is _exit:
        signal(SIGINT, default_int_handler)


def _exit(_number: int, _frame: object) -> None:
    os._exit(_INTERRUPTED)
