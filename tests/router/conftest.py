import pytest

from omniloop.testing import LocalSystem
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
