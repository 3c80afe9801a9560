"""Every test has a tier, and none can start an engine that it has not declared."""

import sys

import pytest

from omniloop.home.discovery import installed_engines
from tests.plugins.engine_guard import engines_in
from tests.plugins.inner_suite import run_suite
from tests.plugins.tiers import Needs
from tests.systems import ENGINES

# In the suite's folder, `engine_pi` is an empty script.
SUITE = """
import subprocess, sys
import pytest

START = [sys.executable, "-m", "engine_pi"]

@pytest.fixture
def pi(): pass
@pytest.fixture
def browser(): pass
@pytest.fixture
def own_system(engines): return engines

def test_quick(): pass
def test_starts_it(): subprocess.call(START)
def test_hides_the_refusal():
    with pytest.raises(OSError): subprocess.call(START)
def test_starts_it_from_a_shell(): subprocess.call(["/bin/sh", "-c", " ".join(START)])
def test_starts_it_from_a_child():
    subprocess.call([sys.executable, "-c", f"import subprocess; subprocess.call({START})"])
def test_skips(): pytest.skip("It needs root.")

@pytest.mark.engines("pi")
def test_marked(): subprocess.check_call(START)
@pytest.mark.parametrize("engine", ["pi", "codex"])
def test_parameter(engine): pass
def test_driver(pi): pass
def test_each(own_system): assert own_system == ("pi",)
@pytest.mark.engines("pi", "codex")
def test_two(): pass
def test_page(pi, browser): pass
@pytest.mark.heavy("It builds a wheel.")
def test_heavy(): pass
"""


def test_the_quick_tier_starts_no_engine_in_any_way_and_ci_leaves_nothing_out(tmp_path):
    (tmp_path / "engine_pi.py").write_text("open('started', 'w')")

    outcomes = run_suite(tmp_path, SUITE, "tiers", "--tier=quick", "--no-skips")

    assert outcomes.pop("test_quick") == ""
    assert "It needs root." in outcomes.pop("test_skips")
    assert ["engines('pi')" in problem for problem in outcomes.values()] == [True] * 4
    assert not (tmp_path / "started").exists()


def test_an_engines_tier_has_the_tests_that_need_that_engine_alone(tmp_path):
    (tmp_path / "engine_pi.py").touch()

    outcomes = run_suite(tmp_path, SUITE, "tiers", "--tier=pi")

    names = ["test_marked", "test_parameter[pi]", "test_driver", "test_each"]
    assert outcomes == dict.fromkeys(names, "")


@pytest.mark.parametrize("is_heavy", [False, True])
@pytest.mark.parametrize("needed", [(), ("pi",), ENGINES])
def test_each_test_is_either_quick_or_of_the_rest(needed, is_heavy):
    needs = Needs(frozenset(needed), is_heavy)
    assert needs.is_in("quick") != needs.is_in("rest")
    assert needs.is_in("quick") == (not needed and not is_heavy)


def test_the_guard_knows_each_engines_service_and_native_program():
    assert installed_engines().keys() == set(ENGINES)
    for name, module in installed_engines().items():
        assert engines_in([sys.executable, "-m", module]) == {name}
        assert engines_in([f"/bin/omniloop-{module.replace('_', '-')}"]) == {name}
        assert engines_in(["grep", "-r", "text", module]) == set()
    assert engines_in(["bwrap", "/lib/codex_cli_bin/bin/codex"]) == {"codex"}
