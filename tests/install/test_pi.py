"""Installing Pi, with a stand-in for npm. `test_distribution` uses the real one."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from omniloop.errors import OmniloopError
from omniloop.install import PI_VERSION, find_pi, install_pi
from tests.install.machine import NPM


@pytest.fixture(autouse=True)
def node(machine):
    return machine.add("node", "echo v24.0.0")


def test_the_pinned_pi_is_fetched_once_and_runs_no_install_scripts(machine):
    machine.add("npm", NPM)
    assert find_pi() is None

    cli = install_pi(print)

    assert install_pi(print) == find_pi() == cli
    assert cli.is_relative_to(machine.prefix)
    [call] = machine.calls("npm")
    assert "--ignore-scripts" in call
    assert call.endswith(f"@earendil-works/pi-coding-agent@{PI_VERSION}")


def test_with_no_npm_on_path_the_one_beside_node_is_used(machine, node):
    elsewhere = machine.add("npm", NPM, folder=machine.root / "nodejs").parent
    node.symlink_to(node.rename(elsewhere / "node"))
    assert install_pi(print).is_file()


def test_with_no_npm_at_all_the_error_says_so(machine):
    with pytest.raises(OmniloopError, match="Install npm"):
        install_pi(print)


@pytest.mark.parametrize(
    ("script", "cause"),
    [(f"{NPM}\nexit 1", "npm exited with status 1"), ("", "npm left no")],
    ids=["npm fails late", "npm installs nothing"],
)
def test_half_an_install_is_never_found_and_can_be_repeated(machine, script, cause):
    machine.add("npm", script)
    with pytest.raises(OmniloopError, match=cause):
        install_pi(print)
    assert find_pi() is None

    machine.add("npm", NPM)
    assert install_pi(print).is_file()


def test_of_two_installs_at_once_one_fetches_and_the_other_waits(machine):
    gate = machine.root / "gate"
    os.mkfifo(gate)
    machine.add("npm", f"cat '{gate}'\n{NPM}")
    waiting = threading.Event()

    def progress(step):
        if step.startswith("Waiting for another process"):
            waiting.set()

    with ThreadPoolExecutor() as pool:
        first, second = (pool.submit(install_pi, progress) for _ in range(2))
        one_waited = waiting.wait(60)
        gate.write_text("go")

    assert one_waited
    assert first.result() == second.result() == find_pi()
    assert len(machine.calls("npm")) == 1
