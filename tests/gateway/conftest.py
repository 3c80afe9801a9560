import pytest

from omniloop.testing import LocalSystem
from tests.gateway.harness import Http, gateway
from tests.systems import fake_config

ORIGIN = "https://app.example.com"


@pytest.fixture(scope="package")
def system(tmp_path_factory, model):
    """A router with the fake engine, which tests may restart if they leave it running."""
    with LocalSystem(tmp_path_factory.mktemp("gateway"), model, ["fake"], fake_config()) as system:
        yield system


@pytest.fixture(scope="package")
def running(system):
    with gateway(system, "--origin", f" {ORIGIN.upper()}:443/") as running:
        yield running


@pytest.fixture
def http(running, system):
    return Http(running.url, system.token)


@pytest.fixture
def engine():
    return "fake"


@pytest.fixture
def session(new_session):
    return new_session()
