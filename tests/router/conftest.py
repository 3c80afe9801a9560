import pytest

from omniloop.testing import LocalSystem
from tests.router.in_process import InProcess
from tests.systems import fake_config


@pytest.fixture(scope="package")
def system(tmp_path_factory, model):
    """A router with the fake engine, which tests may restart if they leave it running."""
    with LocalSystem(tmp_path_factory.mktemp("router"), model, ["fake"], fake_config()) as system:
        yield system


@pytest.fixture
def engine():
    return "fake"


@pytest.fixture
def session(new_session):
    return new_session()


@pytest.fixture
def configure(system):
    """Changes the router's config for one test."""
    yield lambda router="", more="": system.write_config(fake_config(router=router) + more)
    system.write_config(fake_config())


@pytest.fixture
async def rig(tmp_path):
    """A router and the fake engine of the test's own, on its event loop."""
    rig = InProcess(tmp_path)
    try:
        await rig.start_engine()
        await rig.start_router()
        yield rig
    finally:
        await rig.close()
