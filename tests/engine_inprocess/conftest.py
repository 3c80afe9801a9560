import os

import pytest
import pytest_asyncio

from engine_inprocess.engine import DshEngine
from omniloop.testing import ScriptedModel
from tests.engine_inprocess.harness import Session, new_spec, route_to


@pytest.fixture(scope="module")
def user_home(tmp_path_factory):
    """A scratch HOME, and no other variable of this machine's but PATH."""
    home = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        for name in os.environ.keys() - {"PATH", "PYTEST_CURRENT_TEST"}:
            patch.delenv(name)
        patch.setenv("HOME", str(home))
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        yield home


@pytest.fixture(scope="module")
def scripted():
    with ScriptedModel() as model:
        yield model


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def dsh(tmp_path_factory, user_home):
    engine = DshEngine(tmp_path_factory.mktemp("dsh"))
    yield engine
    await engine.close()


@pytest.fixture
def cwd(tmp_path):
    (tmp_path / "workspace").mkdir()
    return tmp_path / "workspace"


@pytest.fixture
def open_session(dsh, scripted, cwd):
    def open_session(**fields):
        fields.setdefault("route", route_to(scripted))
        return Session(dsh, new_spec(cwd, **fields)).open()

    return open_session
