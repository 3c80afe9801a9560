"""A service logs to stderr: as text for a person at a terminal, and otherwise as JSON lines."""

import logging
import os
import sys
import time

import structlog

from omniloop.errors import OmniloopError

# gRPC logs this as an error when a caller hangs up just as its call ends.
_CALLER_LEFT = "ExecuteBatchError raised in core by servicer method"


def configure_logs(service: str) -> None:
    """Sets the log up from `$OMNILOOP_LOG_LEVEL` and `$OMNILOOP_LOG_FORMAT`."""
    level = os.environ.get("OMNILOOP_LOG_LEVEL", "").strip().upper() or "INFO"
    if level not in logging.getLevelNamesMapping():
        raise OmniloopError("$OMNILOOP_LOG_LEVEL must be debug, info, warning or error.")
    form = os.environ.get("OMNILOOP_LOG_FORMAT", "").strip().lower()
    if form not in ("", "text", "json"):
        raise OmniloopError("$OMNILOOP_LOG_FORMAT must be text or json.")
    # Below its errors, gRPC's core writes a line in neither form whenever the other end stops.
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
    # Below a warning, what libraries say may hold requests and keys.
    logging.basicConfig(handlers=[_FromLibraries()], level=logging.WARNING, force=True)


def library_level(record: logging.LogRecord) -> int:
    """Returns the level at which a service logs a library's record."""
    if record.getMessage().startswith(_CALLER_LEFT):
        return logging.DEBUG
    # structlog knows only the standard levels, and a library may use one in between.
    levels = (logging.ERROR, logging.WARNING, logging.INFO)
    return next((level for level in levels if record.levelno >= level), logging.DEBUG)


class _FromLibraries(logging.Handler):
    """Writes the libraries' records into the service's log, as the event `library`."""

    def emit(self, record: logging.LogRecord) -> None:
        structlog.get_logger().log(
            library_level(record),
            "library",
            logger=record.name,
            problem=record.getMessage(),
            exc_info=record.exc_info,
        )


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
