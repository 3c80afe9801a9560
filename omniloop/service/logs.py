"""A service's log, on stderr: for people at a terminal, and otherwise JSON lines."""

import logging
import os
import sys
import time

import structlog

from omniloop.errors import OmniloopError

# gRPC logs this as an error when a caller hangs up just as its call ends.
_CALLER_LEFT = "ExecuteBatchError raised in core by servicer method"


def configure_logs(service: str) -> None:
    """Reads `$OMNILOOP_LOG_LEVEL` (default info) and `$OMNILOOP_LOG_FORMAT` (text or json)."""
    level = os.environ.get("OMNILOOP_LOG_LEVEL", "").strip().upper() or "INFO"
    if level not in logging.getLevelNamesMapping():
        raise OmniloopError("$OMNILOOP_LOG_LEVEL must be debug, info, warning or error.")
    form = os.environ.get("OMNILOOP_LOG_FORMAT", "").strip().lower()
    if form not in ("", "text", "json"):
        raise OmniloopError("$OMNILOOP_LOG_FORMAT must be text or json.")
    # gRPC would write a line of its own, in neither form, whenever the other end stops.
    os.environ.setdefault("GRPC_VERBOSITY", "ERROR")
    for_people = form == "text" or (sys.stderr.isatty() and not form)
    structlog.configure(
        processors=[
            lambda _logger, _method, entry: {"service": service, **entry},
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso"),
            structlog.processors.format_exc_info,
            _as_text if for_people else structlog.processors.JSONRenderer(),
        ],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_: _Stderr(),
        cache_logger_on_first_use=True,
    )
    logging.basicConfig(handlers=[_FromLibraries()], level=logging.WARNING, force=True)


class _FromLibraries(logging.Handler):
    """Only their warnings and errors: what they say below that may hold requests and keys."""

    def emit(self, record: logging.LogRecord) -> None:
        if record.getMessage().startswith(_CALLER_LEFT):
            return
        log = structlog.get_logger()
        write = log.error if record.levelno >= logging.ERROR else log.warning
        write("library", logger=record.name, problem=record.getMessage(), exc_info=record.exc_info)


def _as_text(_logger: object, _method: str, entry: structlog.typing.EventDict) -> str:
    del entry["timestamp"]
    level, trace = entry.pop("level"), entry.pop("exception", "")
    label = "" if level == "info" else f"{level.upper()} "
    head = f"{time.strftime('%H:%M:%S')} {entry.pop('service'):<11} {label}{entry.pop('event')}"
    fields = [f"{name}={_quoted(value)}" for name, value in entry.items() if value != ""]
    return " ".join([head, *fields]) + (f"\n{trace}" if trace else "")


def _quoted(value: object) -> str:
    is_word = isinstance(value, str) and value.isprintable() and " " not in value
    return str(value) if is_word else repr(value)


class _Stderr:
    def msg(self, line: str) -> None:
        try:  # noqa: SIM105
            os.write(sys.stderr.fileno(), f"{line}\n".encode(errors="replace"))
        except OSError:
            pass  # A full disk or a closed pipe must not stop the work that was being logged.

    debug = info = warning = error = critical = exception = msg
