import sysconfig
import venv
from contextlib import closing

import pytest

from omniloop.testing import LocalSystem
from tests.cli.harness import InProcessCli
from tests.systems import fake_config


@pytest.fixture
def cli(system, client, workspace):
    """The command line of the shared system."""
    with closing(InProcessCli(system, workspace)) as cli:
        yield cli
    for session in cli.sessions():
        client.delete_session(session.id)


@pytest.fixture
def own(start_system, needs, workspace):
    """The command line of a system that the test may change or kill.

    The system runs the real engines that the test declares, or else the fake one.
    """
    system = start_system(needs.engines) if needs.engines else start_system(["fake"], fake_config())
    with closing(InProcessCli(system, workspace)) as cli:
        yield cli


@pytest.fixture
def cold(tmp_path, model, workspace):
    """The command line of a home on which nothing runs."""
    with closing(InProcessCli(LocalSystem(tmp_path / "system", model), workspace)) as cli:
        yield cli


@pytest.fixture
def bare_environment(tmp_path):
    """Another virtual environment: it borrows our packages, and has nothing that we fetched."""
    venv.create(tmp_path / "other", symlinks=True)
    packages = next((tmp_path / "other").glob("lib/*/site-packages"))
    loan = f"import site; site.addsitedir({sysconfig.get_path('purelib')!r})\n"
    (packages / "ours.pth").write_text(loan)
    return tmp_path / "other"
