"""Fails a test during which a service, or the code in the test's own process, logs an error.

A test that causes an error on purpose names its event, and then fails if that error does not come:

    @pytest.mark.expects_error("call_failed")
    @pytest.mark.expects_error("library", match="never retrieved")

What goes through the standard `logging` has the event `library`, as in a service's log. A traceback
outside the log has `traceback`, and an error from gRPC's C core has `grpc_core`.
"""

import functools
import gc
import logging
import os
import re
import sys
import time
import traceback
import weakref
from collections import deque
from pathlib import Path

import pytest
import structlog

from omniloop.service.logs import library_level
from omniloop.supervisor.process import ServiceProcess
from omniloop.testing import LocalSystem
from tests.plugins.error_lines import ERROR_LEVELS, LoggedError, errors_in

LATE_ERROR_SECONDS = 5
"""How long after its end a test waits for an expected error."""

_OWN_PROCESS = "the test's process"
_outputs = {}
_unjudged = deque()
_FULFILLED = pytest.StashKey[list]()
_MODULE_COUNT = pytest.StashKey[int]()


def follow(name, output, owner):
    """Checks a bytearray that a process's output is added to, for as long as `owner` exists."""
    _outputs[id(output)] = _Output(name, lambda start: output[start:], owner)


def follow_file(path, owner):
    """Checks what is written to a file from now on, for as long as `owner` exists."""
    if path not in _outputs:
        _outputs[path] = _Output(str(path), functools.partial(_read_file, path), owner)
        _outputs[path].read_lines()
    _outputs[path].owners.add(owner)


def check_output(name, text):
    """Checks all that a command wrote, and the logs of the services that it may have started."""
    _unjudged.extend(errors_in(name, text))
    collect()


def collect():
    """Reads all new output now. Call it before a log is overwritten or deleted."""
    for key, output in list(_outputs.items()):
        _unjudged.extend(errors_in(output.name, output.read_lines()))
        if not output.owners:
            del _outputs[key]


class _Output:
    def __init__(self, name, read_from, owner):
        self.name = name
        self.owners = weakref.WeakSet([owner])
        self._read_from = read_from
        self._last_start, self._last = 0, b""

    def read_lines(self):
        """The whole lines that have come since the last call."""
        # The last lines are read again, to notice a file that has been written anew.
        data = self._read_from(self._last_start)
        if not data.startswith(self._last):
            self._last_start, self._last = 0, b""
            data = self._read_from(0)
        lines = data[len(self._last) : data.rfind(b"\n") + 1]
        if lines:
            self._last_start, self._last = self._last_start + len(self._last), lines
        return lines.decode(errors="replace")


def _read_file(path, start):
    try:
        with path.open("rb") as file:
            file.seek(start)
            return file.read()
    except FileNotFoundError:
        return b""


class _NotingLogger(structlog.make_filtering_bound_logger(logging.NOTSET)):
    """Notes errors ahead of structlog's processors, which `capture_logs` replaces."""

    def _proxy_to_logger(self, method_name, event=None, **fields):
        if method_name in ERROR_LEVELS:
            error = fields.get("exc_info")
            error = sys.exception() if error is True else error
            error = error[1] if isinstance(error, tuple) else error
            trace = "".join(traceback.format_exception(error)) if error else ""
            _unjudged.append(LoggedError(_OWN_PROCESS, event, f"{event} {fields}\n{trace}"))
        return super()._proxy_to_logger(method_name, event, **fields)


class _NotingHandler(logging.Handler):
    def emit(self, record):
        if library_level(record) >= logging.ERROR:
            text = f"{record.name}: {self.format(record)}"
            _unjudged.append(LoggedError(_OWN_PROCESS, "library", text))


_HANDLER = _NotingHandler(logging.ERROR)


def pytest_configure(config):
    config.addinivalue_line(
        "markers", "expects_error(event, match=''): the test causes this error, and no other"
    )
    # Python prints these two as tracebacks on stderr, where pytest would only warn.
    config.addinivalue_line("filterwarnings", "error::pytest.PytestUnraisableExceptionWarning")
    config.addinivalue_line("filterwarnings", "error::pytest.PytestUnhandledThreadExceptionWarning")
    patch = pytest.MonkeyPatch()
    config.add_cleanup(patch.undo)
    start_process, make_system = ServiceProcess.__init__, LocalSystem.__init__

    def start_followed_process(process, *args, log, **options):
        if isinstance(getattr(log, "name", None), str | os.PathLike):
            follow_file(Path(log.name), process)
        start_process(process, *args, log=log, **options)

    def make_followed_system(system, *args, **options):
        make_system(system, *args, **options)
        follow_file(system.home / "on-demand.log", system)

    patch.setattr(ServiceProcess, "__init__", start_followed_process)
    patch.setattr(LocalSystem, "__init__", make_followed_system)


def _free_lost_tasks(config):
    """asyncio reports an exception that nobody retrieved only when its task is freed."""
    gc.collect()
    if config.stash.get(_MODULE_COUNT, 0) != len(sys.modules):
        config.stash[_MODULE_COUNT] = len(sys.modules)
        gc.freeze()  # Or every later collection would walk all that was imported.


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    item.stash[_FULFILLED] = []
    structlog.configure(wrapper_class=_NotingLogger, cache_logger_on_first_use=False)
    logging.getLogger().addHandler(_HANDLER)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    captured = dict(report.sections).get(f"Captured stderr {call.when}", "")
    _unjudged.extend(errors_in("stderr", captured))
    expected = list(item.iter_markers("expects_error"))
    if call.when == "teardown":
        item.funcargs = None
        _free_lost_tasks(item.config)
    elif not report.passed:
        item.stash[_FULFILLED] += expected  # It did not get far enough to cause them.
    elif call.when == "setup":
        return report
    problems = _unexpected(item, expected)
    if call.when == "teardown":
        deadline = time.monotonic() + LATE_ERROR_SECONDS
        while (missing := _missing(item, expected)) and time.monotonic() < deadline:
            time.sleep(0.02)
            problems += _unexpected(item, expected)
        problems += [f"The expected error {mark.args[0]!r} was not logged." for mark in missing]
    if problems and report.failed:
        report.sections.append(("Logged errors", "\n\n".join(problems)))
    elif problems:
        report.outcome, report.longrepr = "failed", "\n\n".join(problems)
    return report


def _missing(item, expected):
    return [mark for mark in expected if mark not in item.stash[_FULFILLED]]


def _unexpected(item, expected):
    """Takes the errors that have come, and describes those that the test does not expect."""
    collect()
    problems = []
    while _unjudged:
        error = _unjudged.popleft()
        if marks := [mark for mark in expected if _fits(error, *mark.args, **mark.kwargs)]:
            item.stash[_FULFILLED] += marks
        else:
            problems.append(f"Unexpected error {error.event!r} from {error.source}:\n{error.text}")
    return problems


def _fits(error, event, match=""):
    return error.event == event and re.search(match, error.text)
