"""A service's log, on stderr: for people at a terminal, and otherwise JSON lines."""

import logging
import os
import sys

import structlog

from omniloop.errors import OmniloopError


def configure_logs(service: str) -> None:
    """Reads `$OMNILOOP_LOG_LEVEL` (default info) and `$OMNILOOP_LOG_FORMAT` (text or json)."""
    level = os.environ.get("OMNILOOP_LOG_LEVEL", "").strip().upper() or "INFO"
    if level not in logging.getLevelNamesMapping():
        raise OmniloopError("$OMNILOOP_LOG_LEVEL must be debug, info, warning or error.")
    at_terminal = sys.stderr.isatty()
    form = os.environ.get("OMNILOOP_LOG_FORMAT", "").strip().lower()
    if form not in ("", "text", "json"):
        raise OmniloopError("$OMNILOOP_LOG_FORMAT must be text or json.")
    renderer: structlog.typing.Processor = structlog.processors.JSONRenderer()
    if form == "text" or (at_terminal and not form):
        # Tracebacks without local variables, which may hold keys.
        renderer = structlog.dev.ConsoleRenderer(
            colors=at_terminal,
            repr_native_str=True,
            exception_formatter=structlog.dev.plain_traceback,
        )
    structlog.configure(
        processors=[
            lambda _logger, _method, entry: {"service": service, **entry},
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso"),
            structlog.processors.format_exc_info,
            renderer,
        ],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_: _Stderr(),
        cache_logger_on_first_use=True,
    )


class _Stderr:
    def msg(self, line: str) -> None:
        try:  # noqa: SIM105
            os.write(sys.stderr.fileno(), f"{line}\n".encode(errors="replace"))
        except OSError:
            pass  # A full disk or a closed pipe must not stop the work that was being logged.

    debug = info = warning = error = critical = exception = msg
