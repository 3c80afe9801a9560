import sysconfig
import venv
from contextlib import closing

import pytest

from omniloop.testing import LocalSystem, ScriptedModel
from tests.cli.harness import Cli


@pytest.fixture(scope="package")
def model():
    with ScriptedModel() as model:
        yield model


@pytest.fixture(scope="package")
def system(tmp_path_factory, model):
    with LocalSystem(tmp_path_factory.mktemp("cli"), model, ["codex", "claude-code"]) as system:
        yield system


@pytest.fixture
def client(system):
    with system.client() as client:
        yield client


@pytest.fixture
def workspace(tmp_path):
    (tmp_path / "work").mkdir()
    return tmp_path / "work"


@pytest.fixture
def cli(system, workspace):
    """The command line of a system that is running."""
    with closing(Cli(system, workspace)) as cli:
        yield cli


@pytest.fixture
def cold(tmp_path, model, workspace):
    """The command line of a home on which nothing runs."""
    with closing(Cli(LocalSystem(tmp_path / "system", model), workspace)) as cli:
        yield cli


@pytest.fixture
def bare_environment(tmp_path):
    """Another virtual environment: it borrows our packages, and has nothing that we fetched."""
    venv.create(tmp_path / "other", symlinks=True)
    packages = next((tmp_path / "other").glob("lib/*/site-packages"))
    loan = f"import site; site.addsitedir({sysconfig.get_path('purelib')!r})\n"
    (packages / "ours.pth").write_text(loan)
    return tmp_path / "other"
