"""The check on logged errors, tried on a suite whose tests cause errors in every way."""

import re

import pytest

from tests.plugins.error_lines import errors_in
from tests.plugins.inner_suite import run_suite

SUITE = r"""
import asyncio, json, logging, os, subprocess, sys, threading
import pytest, structlog, structlog.testing
from omniloop.supervisor.process import ServiceProcess
from omniloop.testing import LocalSystem, ScriptedModel
from tests.plugins import logged_errors

logged_errors.LATE_ERROR_SECONDS = 0
log = structlog.get_logger()
LINE = json.dumps({"level": "error", "event": "broke"}) + "\n"

@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with ScriptedModel() as model:
        yield LocalSystem(tmp_path_factory.mktemp("shared"), model, [])

def serve(folder, script):
    with (folder / "service.log").open("ab") as file:
        ServiceProcess("some", ["sh", "-c", script], {}, log=file).popen.wait()

@pytest.fixture
def errs_on_stopping(tmp_path):
    yield
    serve(tmp_path, f"echo '{LINE}'")

def test_fails_service(shared): serve(shared.root, f"echo '{LINE}'")
def test_passes_after_anothers_error(shared): serve(shared.root, "echo fine")
def test_fails_service_that_stops(errs_on_stopping): pass
def test_fails_service_traceback(tmp_path): serve(tmp_path, f"{sys.executable} -Sc 1/0")
def test_fails_on_demand(shared): (shared.home / "on-demand.log").write_text(LINE)
def test_fails_rewritten_log(shared): (shared.home / "on-demand.log").write_text("\n" + LINE)
def test_fails_followed_output(shared): logged_errors.follow("up", bytearray(LINE.encode()), shared)
def test_fails_command(): logged_errors.check_output("omniloop", LINE)
def test_fails_structlog(): log.bind(a=1).exception("broke")
def test_fails_captured_structlog():
    with structlog.testing.capture_logs(): log.error("broke")
def test_fails_logging(): logging.getLogger("sdk").critical("broke")
def test_fails_child_traceback(): subprocess.call([sys.executable, "-Sc", "1/0"])
def test_fails_thread():
    (thread := threading.Thread(target=lambda: 1 / 0)).start()
    thread.join()
def test_fails_lost_task():
    async def fail(cycle): 1 / 0
    async def main():
        cycle = []
        cycle.append(asyncio.create_task(fail(cycle)))
        await asyncio.sleep(0)
    asyncio.run(main())
def test_passes_warning(): log.warning("odd"); logging.getLogger("sdk").warning("odd")
@pytest.mark.expects_error("broke", match="disk")
def test_passes_expected(): log.error("broke", part="disk")
@pytest.mark.expects_error("broke")
def test_passes_expected_on_stopping(errs_on_stopping): pass
@pytest.mark.expects_error("broke")
def test_fails_expected_but_absent(): pass
@pytest.mark.expects_error("broke")
def test_fails_another_event(): log.error("broke"); log.error("other")
@pytest.mark.expects_error("broke", match="disk")
def test_fails_other_words(): log.error("broke", part="disk"); log.error("broke", part="net")
def test_passes_last(): pass
"""


def test_each_error_fails_the_test_that_caused_it_and_no_other(tmp_path):
    outcomes = run_suite(tmp_path, SUITE, "logged_errors")

    assert len(outcomes) == SUITE.count("def test_")
    for name, problem in outcomes.items():
        assert bool(re.search("xpected error|ThreadException", problem)) == ("fails" in name), name
        assert bool(problem) == ("fails" in name), problem


@pytest.mark.parametrize(
    ("output", "events"),
    [
        ("12:00:00 router      ERROR broke a=1\nTraceback (most recent call last):\n", ["broke"]),
        ("12:00:00 claude-code WARNING odd a=ERROR\n12:00:00 pi          serving\n", []),
        ('{"level": "warning", "event": "odd", "exception": "Traceback (most recent call"}\n', []),
        ("  + Exception Group Traceback (most recent call last):\n", ["traceback"]),
        ("E0000 00:00:1700000000.1 7 chttp2_server.cc:1] Oh\nI0000 00:00:1 7 a\n", ["grpc_core"]),
        ('{"half": \n{"level": "critical", "event": "broke"}\n', ["broke"]),
    ],
)
def test_errors_are_found_in_each_form_of_output(output, events):
    assert [error.event for error in errors_in("some", output)] == events
